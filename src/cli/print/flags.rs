//! The flags that say how a job is printed. Most have the names that `salt` gives them.

use std::fs::File;
use std::path::PathBuf;

use clap::builder::BoolishValueParser;

use crate::cli::{Context, Exit};
use crate::engine::data::value::Value;
use crate::engine::outputters::{Indent, Options, StateOutput};

/// The master's settings that change what `salt` prints, or how it runs a job.
#[rustfmt::skip]
pub const SETTINGS: &[&str] = &[
    "output", "output_indent", "output_file", "output_file_append", "nested_indent",
    "color", "no_color", "force_color", "strip_colors",
    "state_output", "state_verbose", "state_output_diff", "state_output_pct", "state_output_profile",
    "state_compress_ids", "state_tabular", "state_output_exclude", "state_output_terse",
    "static", "verbose", "show_jid", "show_timeout", "cli_summary", "async", "batch", "batch_wait", "failhard", "subset",
    "return", "return_config", "return_kwargs", "metadata", "module_executors", "executor_opts",
];
const MAX_INDENT: i64 = 100;

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Output")]
pub struct PrintArgs {
    /// Print all the returns at the end, sorted by minion
    #[arg(short = 's', long = "static")]
    pub is_static: bool,

    /// Print each distinct return once, with the minions that gave it
    #[arg(long)]
    pub group: bool,

    /// End with Salt's counts of minions
    #[arg(long)]
    pub summary: bool,

    /// Print the jid, and name the minions in the summary
    #[arg(short, long)]
    pub verbose: bool,

    /// Print the jid before the returns
    #[arg(long)]
    pub show_jid: bool,

    /// Print no line for a silent minion. It still counts in the exit code
    #[arg(long)]
    pub hide_timeout: bool,

    /// Show progress on standard error
    #[arg(short, long)]
    pub progress: bool,

    /// Use no colours
    #[arg(long, alias = "no-colour")]
    no_color: bool,

    /// Use colours, even in a pipe or a file
    #[arg(long, alias = "force-colour")]
    force_color: bool,

    /// Write the results to this file
    #[arg(long, alias = "output-file", value_name = "FILE")]
    out_file: Option<PathBuf>,

    /// Add to that file, in place of emptying it first
    #[arg(long, alias = "output-file-append")]
    out_file_append: bool,

    /// Indent JSON and YAML by this much; below 0 means one line
    #[arg(
        long,
        alias = "output-indent",
        value_name = "N",
        allow_negative_numbers = true
    )]
    #[arg(value_parser = clap::value_parser!(i64).range(..=MAX_INDENT))]
    out_indent: Option<i64>,

    /// Print states as Salt does: full, terse, mixed, changes or filter, each also with _id
    #[arg(long, alias = "state_output", value_name = "MODE")]
    state_output: Option<StateOutput>,

    /// Print states as Salt does; False leaves out those that succeeded with no change
    #[arg(
        long,
        alias = "state_verbose",
        value_name = "True|False",
        hide_possible_values = true
    )]
    #[arg(value_parser = BoolishValueParser::new())]
    state_verbose: Option<bool>,

    /// Print states as Salt does, and only those that changed
    #[arg(long)]
    output_diff: bool,
}

impl PrintArgs {
    /// Takes defaults from the master's settings, as `salt` does.
    pub fn default_to(&mut self, settings: &Value) {
        let is = |name, wanted| settings.get(name).map(Value::is_truthy) == Some(wanted);
        self.is_static |= is("static", true);
        self.summary |= is("cli_summary", true);
        self.verbose |= is("verbose", true);
        self.show_jid |= is("show_jid", true);
        self.hide_timeout |= is("show_timeout", false);
        self.no_color |= is("no_color", true) || is("color", false);
        self.force_color |= is("force_color", true) || (is("color", true) && !self.no_color);
        if self.out_file.is_none() {
            self.out_file = settings.text("output_file").map(PathBuf::from);
            self.out_file_append |= self.out_file.is_some() && is("output_file_append", true);
        }
        self.out_file.take_if(|path| path.as_os_str().is_empty());
    }

    pub fn is_about_states(&self) -> bool {
        self.state_output.is_some() || self.state_verbose.is_some() || self.output_diff
    }

    /// Sets up the colours, the indent and the file. Call it before anything is sent.
    pub fn open(&self, cx: &mut Context) -> anyhow::Result<()> {
        let wants_none = self.no_color || self.out_file.is_some();
        cx.out.colours = self.force_color || (cx.out.colours && !wants_none);
        if self.force_color {
            crossterm::style::force_color_output(true);
        }
        if let Some(indent) = self.out_indent {
            cx.out.json_indent = indent.try_into().ok();
        }
        let Some(path) = &self.out_file else {
            return Ok(());
        };
        let mut options = File::options();
        options
            .create(true)
            .write(true)
            .append(self.out_file_append);
        let file = cx.settings.rights.apply_to(|| options.open(path)).flatten();
        let file = file.map_err(|error| {
            Exit::Broken.because(format!(
                "cannot write {}: {error}. Nothing was sent; name another file with --out-file",
                path.display()
            ))
        })?;
        let replaces = !self.out_file_append && file.metadata()?.is_file();
        cx.out.redirect(file, replaces);
        Ok(())
    }

    /// The flags override the master's settings.
    pub fn apply_to(&self, options: &mut Options) {
        options.indent = self.out_indent.map_or(options.indent, Indent::Spaces);
        options.state_output = self.state_output.unwrap_or(options.state_output);
        options.state_verbose = self.state_verbose.unwrap_or(options.state_verbose);
        options.state_output_diff |= self.output_diff;
    }
}
