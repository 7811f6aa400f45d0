//! The flags of a job, which `run` and `salt` share.

use clap::builder::NonEmptyStringValueParser;

use crate::cli::print::PrintArgs;
use crate::cli::rollout::BatchArgs;
use crate::cli::target::TargetArgs;
use crate::cli::{Exit, output};
use crate::engine::call::args;
use crate::engine::call::redact::Secrets;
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
}

impl JobArgs {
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
        }
        Ok(Call {
            options: self.options.value(),
            ..Call::of_parts(each.into_iter().map(|parsed| parsed.call).collect())
        })
    }
}

impl PublishOptions {
    fn value(&self) -> Value {
        let text = |text: &Option<String>| text.as_deref().map(Value::from);
        let yaml = |text: &Option<String>| text.as_deref().map(args::value);
        let options = [
            ("ret", text(&self.returner)),
            ("ret_config", text(&self.return_config)),
            ("ret_kwargs", yaml(&self.return_kwargs)),
            ("metadata", yaml(&self.metadata)),
            ("module_executors", yaml(&self.module_executors)),
            ("executor_opts", yaml(&self.executor_opts)),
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
