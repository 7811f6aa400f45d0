//! Chooses one of Salt's outputters as Salt does, and prints with it.

use super::PrintArgs;
use crate::cli::output::{Out, Stream};
use crate::engine::data::value::Value;
use crate::engine::outputters::{self, Options, Outputter};
use crate::engine::protocol::event::Return;
use crate::engine::protocol::master::Release;
use crate::engine::protocol::publish::Call;

pub struct SaltOutput {
    /// From `--out` or the master's settings.
    pub asked: Option<Outputter>,
    pub options: Options,
}

impl SaltOutput {
    /// With a `release`, an outputter that it lacks becomes `nested`.
    pub fn new(
        asked: Option<Outputter>,
        settings: &Value,
        release: Option<Release>,
        flags: &PrintArgs,
        out: &Out,
    ) -> Self {
        let mut options = Options::from_settings(|name| settings.get(name), release);
        options.color = out.colours;
        flags.apply_to(&mut options);
        Self { asked, options }
    }

    /// `own` is what the data asks for. Salt uses `highstate` only where the data asks for it.
    fn choose(&self, own: Option<Outputter>) -> Outputter {
        let asked = self.asked.filter(|it| *it != Outputter::Highstate);
        asked.or(own).unwrap_or_default()
    }

    pub fn print(&self, out: &Out, data: &[(&str, &Value)], own: Option<Outputter>, retcode: i64) {
        let mut text = String::new();
        outputters::render(&mut text, data, self.choose(own), retcode, &self.options);
        out.escaped(Stream::Results, text);
    }

    pub fn print_value(&self, out: &Out, value: &Value) {
        let mut text = String::new();
        let outputter = self.asked.unwrap_or_default();
        outputters::render_value(&mut text, value, outputter, 0, &self.options);
        out.escaped(Stream::Results, text);
    }

    /// A runner may wrap its data with the name of an outputter.
    pub fn print_runner(&self, out: &Out, value: &Value) {
        let own = value.text("outputter").and_then(|it| it.parse().ok());
        let data = value
            .get("data")
            .filter(|it| own.is_some() && it.as_map().is_some());
        let (mut text, outputter) = (String::new(), self.choose(own));
        outputters::render_value(
            &mut text,
            data.unwrap_or(value),
            outputter,
            0,
            &self.options,
        );
        out.escaped(Stream::Results, text);
    }

    pub fn print_return(&self, out: &Out, name: &str, ret: &Return) {
        self.print(
            out,
            &[(name, &ret.value)],
            ret.outputter,
            ret.retcode.max(0),
        );
    }

    /// As one document, like `jobs.lookup_jid`.
    pub fn print_together(&self, out: &Out, returns: &[&Return]) {
        let own = returns.iter().find_map(|ret| ret.outputter);
        self.print(out, &by_id(returns), own, 0);
    }

    /// `salt --static` chooses by the function's name, and not by the returns.
    pub fn print_like_static(&self, out: &Out, returns: &[&Return], call: &Call) {
        let is_state_run = call.fun.starts_with("state.") && !call.has_several();
        let own = self.asked.or(is_state_run.then_some(Outputter::Highstate));
        self.print(out, &by_id(returns), own, 0);
    }
}

fn by_id<'a>(returns: &[&'a Return]) -> Vec<(&'a str, &'a Value)> {
    returns.iter().map(|ret| (&*ret.id, &*ret.value)).collect()
}
