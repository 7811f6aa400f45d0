//! The flags of a job, which `run` and `salt` share.

use clap::builder::NonEmptyStringValueParser;

use crate::cli::print::PrintArgs;
use crate::cli::rollout::BatchArgs;
use crate::cli::target::TargetArgs;
use crate::cli::{Exit, output};
use crate::engine::call::redact::Secrets;
use crate::engine::call::{args, functions};
use crate::engine::data::value::Value;
use crate::engine::probing::recipients::Mode;
use crate::engine::protocol::publish::Call;

#[derive(clap::Args)]
pub struct JobArgs {
    /// Ask every minion whether it matches, in place of trusting the master's cache
    #[arg(long, conflicts_with = "broadcast")]
    ask: bool,

    /// Send the plain expression, as salt does; minions outside the preview may run it
    #[arg(long)]
    pub broadcast: bool,

    /// Print the jid and leave the job running
    #[arg(long = "async")]
    pub detach: bool,

    /// If the job goes in batches, `--async` is ignored and not refused.
    #[arg(skip)]
    pub waits_for_batches: bool,

    /// List the minions of the target, and run nothing
    #[arg(long)]
    pub preview_target: bool,

    /// Keywords whose values stay text
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    no_parse: Vec<String>,

    /// What stands between the arguments of several functions
    #[arg(
        long,
        value_name = "TEXT",
        default_value = ",",
        allow_hyphen_values = true
    )]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    args_separator: String,

    #[command(flatten)]
    options: PublishOptions,

    #[command(flatten)]
    pub kind: TargetArgs,

    #[command(flatten)]
    pub batch: BatchArgs,

    #[command(flatten)]
    pub print: PrintArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Sent with the job")]
struct PublishOptions {
    /// Returners to which the minions also send their returns
    #[arg(long = "return", value_name = "NAME,...")]
    returner: Option<String>,

    /// Another configuration for those returners
    #[arg(long = "return_config", value_name = "NAME")]
    return_config: Option<String>,

    /// Options for those returners
    #[arg(long = "return_kwargs", value_name = "YAML")]
    return_kwargs: Option<String>,

    /// Data that the job cache and the returns keep with the job
    #[arg(long, value_name = "YAML")]
    metadata: Option<String>,

    /// A list of executors, in place of the minion's
    #[arg(long, value_name = "YAML")]
    module_executors: Option<String>,

    /// Options for those executors
    #[arg(long, value_name = "YAML")]
    executor_opts: Option<String>,

    /// Make each minion fire an event when it starts the job (3008 and later)
    #[arg(long)]
    start_event: bool,

    /// The master's settings, where they apply.
    #[arg(skip)]
    defaults: Value,
}

impl JobArgs {
    /// Takes defaults from the master's settings, as `salt` does.
    pub fn default_to(&mut self, settings: &Value) -> anyhow::Result<()> {
        self.detach |= settings.get("async").is_some_and(Value::is_truthy);
        self.options.defaults = settings.clone();
        self.batch.like_salt(settings)
    }

    pub fn mode(&self) -> Mode {
        match (self.ask, self.broadcast, self.batch.is_wanted()) {
            (true, ..) => Mode::AskAll,
            (_, true, _) => Mode::Broadcast,
            (.., true) => Mode::Listed,
            _ => Mode::Bound,
        }
    }

    /// Also prints the warnings about the arguments.
    pub fn call(
        &self,
        function: &str,
        words: &[String],
        secrets: &Secrets,
    ) -> anyhow::Result<Call> {
        let each = args::parse_each(function, words, &self.args_separator, &self.no_parse);
        let each = each.map_err(|error| Exit::Usage.because(error))?;
        for parsed in &each {
            output::warn_all(parsed.argument_warnings(secrets).into_iter().flatten());
            output::warn_all(functions::doubtful_dry_run(&parsed.call));
        }
        Ok(Call {
            options: self.options.value(),
            ..Call::of_parts(each.into_iter().map(|parsed| parsed.call).collect())
        })
    }
}

impl PublishOptions {
    fn value(&self) -> Value {
        let setting = |name| self.defaults.get(name).filter(|it| it.is_truthy()).cloned();
        let text = |flag: &Option<String>, name| flag.as_deref().map(Value::from).or(setting(name));
        let yaml = |flag: &Option<String>, name| flag.as_deref().map(args::value).or(setting(name));
        let options = [
            ("ret", text(&self.returner, "return")),
            ("ret_config", text(&self.return_config, "return_config")),
            ("ret_kwargs", yaml(&self.return_kwargs, "return_kwargs")),
            ("metadata", yaml(&self.metadata, "metadata")),
            (
                "module_executors",
                yaml(&self.module_executors, "module_executors"),
            ),
            ("executor_opts", yaml(&self.executor_opts, "executor_opts")),
            ("start_event", self.start_event.then_some(true.into())),
        ];
        let given = options
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?)));
        match Value::map(given.filter(|(_, value)| value.as_str() != Some(""))) {
            none if !none.is_truthy() => Value::Nil,
            options => options,
        }
    }
}
