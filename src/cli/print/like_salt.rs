//! What `salt` prints around the returns, and its exit status. `docs/salt.md` lists the differences.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::net::IpAddr;

use super::{PrintArgs, SaltOutput};
use crate::cli::Exit;
use crate::cli::output::{Out, Stream};
use crate::engine::MinionId;
use crate::engine::data::text;
use crate::engine::data::value::Value;
use crate::engine::fleet::Fleet;
use crate::engine::job::{Job, Outcome, Ran, Row, Status};
use crate::engine::outputters::Outputter;
use crate::engine::protocol::event::Return;
use crate::engine::protocol::jid::Jid;
use crate::session::Session;

const NO_MATCH: &str = "No minions matched the target. No command was sent, no jid was assigned.";

#[derive(Default)]
pub struct LikeSalt {
    /// The minions that `salt` would wait for.
    pub expected: Vec<MinionId>,
    pub is_batch: bool,
    /// The job is `sys.doc`, whose returns `salt` merges.
    pub is_docs: bool,
    started: HashSet<MinionId>,
}

/// A minion for which `salt` prints "Minion did not return".
pub struct Silent {
    id: MinionId,
    is_disconnected: bool,
    /// The job has no row for it: the preview ruled it out.
    is_ruled_out: bool,
}

impl LikeSalt {
    /// Whether `salt` would find no minion.
    pub fn is_nothing_to_do(&self, job: &Job) -> bool {
        job.published_jid().is_none() && self.expected.is_empty()
    }

    /// Takes out the rows of a batch whose wave has started since the last call.
    pub fn take_started<'a>(&mut self, rows: &mut Vec<&'a Row>) -> Vec<&'a Row> {
        let is_batch = self.is_batch;
        let is_new = |row: &Row| is_batch && row.ran != Ran::No && !self.started.contains(&row.id);
        let mut started: Vec<_> = rows.extract_if(.., |row| is_new(row)).collect();
        started.retain(|row| self.started.insert(row.id.clone()));
        started.sort_by_key(|row| &row.id);
        started
    }

    pub fn jid_to_show<'a>(&self, job: &'a Job, flags: &PrintArgs) -> Option<&'a Jid> {
        if self.is_batch || flags.is_static {
            return None;
        }
        // Salt knows a subset by the jid of its wave.
        let wave = || job.rows().find_map(|row| Some(&row.ret.as_ref()?.jid));
        if job.is_parent() {
            wave()
        } else {
            Some(job.jid())
        }
    }

    pub fn row(
        &self,
        out: &Out,
        output: &SaltOutput,
        flags: &PrintArgs,
        row: &Row,
        is_new_return: bool,
    ) {
        let id = &row.id;
        match &row.ret {
            Some(_) if !is_new_return => {}
            Some(ret) if self.is_batch => {
                let (retcode, jid) = (ret.retcode.into(), ret.jid.as_str().into());
                let data = [("retcode", &retcode), ("jid", &jid), (id, &*ret.value)];
                output.print(out, &data, ret.outputter, 0);
            }
            Some(ret) if !flags.progress => output.print_return(out, id, ret),
            None if self.is_batch && row.status == Status::Unreachable && row.ran == Ran::No => {
                let line = format!("Minion {id} did not respond. No job will be sent.");
                out.lines_to(Stream::Stdout, [line]);
            }
            None if self.is_batch && matches!(row.status, Status::Unreachable | Status::Lost) => {
                let line = format!("Minion '{id}' failed to respond to job sent");
                out.lines_to(Stream::Stdout, [line]);
            }
            _ => {}
        }
    }

    pub fn finish(
        &self,
        out: &Out,
        output: &SaltOutput,
        flags: &PrintArgs,
        job: &Job,
        silent: &[Silent],
    ) -> Exit {
        let error = |message: &str| out.lines_to(Stream::Stderr, [format!("ERROR: {message}")]);
        if self.is_nothing_to_do(job) {
            out.lines_to(Stream::Stdout, [NO_MATCH]);
            match (flags.is_static, self.is_batch) {
                (true, _) => output.print_like_static(out, &[], &job.load.call),
                (_, true) => out.lines_to(Stream::Stdout, ["No minions matched the target."]),
                _ => output.print(out, &[], None, 0),
            }
            error("No return received");
            return Exit::NoMatch;
        }

        // These ping first, and pass over a minion that does not answer.
        let pings_first = flags.is_static || job.is_parent();
        let lists_silent = !pings_first && (flags.verbose || !flags.hide_timeout);
        let listed = if lists_silent { silent } else { &[] };
        let reads_retcodes = self.is_batch || !(flags.is_static || flags.progress || self.is_docs);
        if reads_retcodes && !flags.group {
            print_silent(out, output, job, listed);
        }
        let has_summary = flags.summary && output.asked.is_none() && reads_retcodes;
        if !self.is_batch && !flags.is_static && (has_summary || flags.progress) {
            out.lines_to(Stream::Stdout, summary(job, listed, flags.verbose));
        } else if flags.summary {
            out.lines_to(Stream::Stderr, summary(job, silent, flags.verbose));
        }
        let ruled_out = listed.iter().filter(|it| it.is_ruled_out).map(|it| &it.id);
        let ruled_out = text::some_of(ruled_out, 8);
        if !ruled_out.is_empty() {
            let line = format!(
                "the master expects {ruled_out}, but the target does not match there; `saltscope match --why` explains"
            );
            out.lines_to(Stream::Stderr, [line]);
        }

        let has_retcode = job
            .rows()
            .any(|row| row.ret.as_ref().is_some_and(|ret| ret.retcode > 0));
        let is_missed = |row: &Row| row.status.is_failure() && row.cause.is_some();
        if reads_retcodes && (has_retcode || !listed.is_empty()) {
            error("Minions returned with non-zero exit code");
            return Exit::Failed;
        }
        match job.outcome() {
            Outcome::Failures if !job.rows().any(is_missed) => {
                let line = "warning: a minion failed, but salt exits 0 in this case, and so does this command";
                out.lines_to(Stream::Stderr, [line]);
                Exit::Ok
            }
            outcome => outcome.into(),
        }
    }

    /// For `--async`.
    pub fn print_sent(&self, out: &Out, job: &Job) {
        let jid = job.published_jid().map_or("0", Jid::as_str);
        let no_match = job.published_jid().is_none().then_some(NO_MATCH.into());
        let sent = format!("Executed command with job ID: {jid}");
        out.lines_to(Stream::Stdout, no_match.into_iter().chain([sent]));
    }
}

pub fn announce_wave(out: &Out, rows: &[&Row]) {
    if !rows.is_empty() {
        let ids = Value::list(rows.iter().map(|row| &*row.id)).python_repr();
        out.lines_to(Stream::Stdout, ["", &format!("Executing run on {ids}"), ""]);
    }
}

pub fn jid_lines(jid: &Jid, is_verbose: bool) -> Vec<String> {
    if !is_verbose {
        return vec![format!("jid: {jid}")];
    }
    let title = format!("Executing job with jid {jid}");
    vec![title.clone(), "-".repeat(title.len()), String::new()]
}

/// Those that failed to return, and with `like_salt` also those that only the master expects.
pub fn silent_minions(job: &Job, like_salt: Option<&LikeSalt>, session: &Session) -> Vec<Silent> {
    let is_over = |row: &Row| !row.has_returned() && !row.status.is_open();
    let failed = job
        .rows()
        .filter(|row| is_over(row) && row.status.is_failure());
    let expected = like_salt.iter().flat_map(|it| &it.expected);
    let expected = expected.filter(|id| job.row(id).map_or(!job.is_parent(), is_over));
    let ids: BTreeSet<_> = failed.map(|row| &row.id).chain(expected).collect();
    if ids.is_empty() {
        return Vec::new();
    }
    let (fleet, peers) = (&session.state().fleet, session.peers());
    let is_connected = |id: &MinionId| is_connected(id, fleet, &peers);
    let sees_any = !peers.is_empty() && fleet.ids().iter().any(|id| is_connected(id) == Some(true));
    let describe = |id: &MinionId| Silent {
        id: id.clone(),
        is_disconnected: sees_any && is_connected(id) == Some(false),
        is_ruled_out: job.row(id).is_none(),
    };
    ids.into_iter().map(describe).collect()
}

/// Salt compares the cached addresses with the master's connections. `None` without cached data.
fn is_connected(id: &str, fleet: &Fleet, peers: &BTreeSet<IpAddr>) -> Option<bool> {
    let grains = fleet.grains(fleet.find(id)?).ok()?;
    let mut addresses = grains.texts("ipv4").chain(grains.texts("ipv6"));
    Some(addresses.any(|text| text.parse().is_ok_and(|address| peers.contains(&address))))
}

pub fn print_silent(out: &Out, output: &SaltOutput, job: &Job, silent: &[Silent]) {
    let advice = job.published_jid().map_or(String::new(), |jid| {
        format!(
            "\nThe minions may not have all finished running and any remaining minions will return upon completion. To look up the return data for this job later, run the following command:\n\nsalt-run jobs.lookup_jid {jid}"
        )
    });
    for Silent {
        id,
        is_disconnected,
        ..
    } in silent
    {
        let text = if *is_disconnected {
            "Minion did not return. [Not connected]".into()
        } else {
            format!("Minion did not return. [No response]{advice}")
        };
        output.print(out, &[(id, &text.into())], Some(Outputter::NoReturn), 1);
    }
}

pub fn summary(job: &Job, silent: &[Silent], is_verbose: bool) -> Vec<String> {
    let returned = job.rows().filter(|row| row.has_returned()).count();
    let has_failed = |row: &&Row| row.ret.as_ref().is_some_and(|ret| ret.retcode != 0);
    let failed: Vec<_> = job.rows().filter(has_failed).map(|row| &*row.id).collect();
    let rule = "-".repeat(43);
    let mut lines = Vec::from(["", "", &rule, "Summary", &rule].map(String::from));
    lines.extend([
        format!("# of minions targeted: {}", returned + silent.len()),
        format!("# of minions returned: {returned}"),
        format!("# of minions that did not return: {}", silent.len()),
        format!("# of minions with errors: {}", failed.len()),
    ]);
    let silent = |wanted| {
        let silent = silent.iter().filter(|it| it.is_disconnected == wanted);
        silent.map(|it| &*it.id).collect()
    };
    for (what, ids) in [
        ("not connected", silent(true)),
        ("not responding", silent(false)),
        ("with failures", failed),
    ] {
        if is_verbose && !ids.is_empty() {
            lines.push(format!("Minions {what}: {}", ids.join(" ")));
        }
    }
    lines.push(rule);
    lines
}

/// Each function's documentation once, from the first minion that has it.
pub fn print_docs(out: &Out, output: &SaltOutput, returns: &[&Return]) {
    let mut docs = BTreeMap::new();
    let entries = returns
        .iter()
        .filter_map(|ret| ret.value.as_map())
        .flatten();
    for (name, doc) in entries.filter(|(_, doc)| doc.is_truthy()) {
        docs.entry(name.python_str()).or_insert(doc);
    }
    for (name, doc) in docs {
        if output.asked.is_some() {
            output.print(out, &[(&name, doc)], None, 0);
        } else {
            out.lines_to(
                Stream::Stdout,
                format!("{name}:\n{}\n", doc.python_str()).split('\n'),
            );
        }
    }
}
