use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::engine::data::time::Moment;
use crate::engine::data::value::Value;
use crate::engine::rollout::{Mark, Step};

/// Released journals must always open: add a new file for a new format, and never edit this one.
const FORMAT_1: &str = include_str!("../../../tests/rollouts/journal-1.jsonl");

fn plan() -> Plan {
    Plan::clone(Recorded::parse(FORMAT_1.as_bytes()).unwrap().rollout.plan())
}

fn window(size: usize) -> JournalEntry {
    JournalEntry {
        at: Moment(0),
        step: Step::Window { size },
    }
}

#[test]
fn a_resumed_job_keeps_its_returner_and_metadata() {
    let mut plan = plan();
    plan.call.options = Value::map([("ret", "syslog".into()), ("metadata", Value::list([1, 2]))]);
    let stored = serde_json::to_string(&plan).unwrap();
    assert_eq!(serde_json::from_str::<Plan>(&stored).unwrap(), plan);
}

#[test]
fn the_first_format_opens_whole_however_it_was_saved() {
    for text in [FORMAT_1.to_owned(), FORMAT_1.replace('\n', "\r\n\r\n")] {
        let rollout = Recorded::parse(text.as_bytes()).unwrap().rollout;
        let marks: Vec<_> = rollout
            .members()
            .values()
            .map(|member| member.mark())
            .collect();
        assert_eq!(
            marks,
            [
                Mark::Ok,
                Mark::Failed,
                Mark::Running,
                Mark::Running,
                Mark::Waiting,
                Mark::Skipped
            ]
        );
        assert_eq!(rollout.plan().call.args, [Value::from("roll")]);
        assert_eq!(
            rollout.unconfirmed().unwrap().as_str(),
            "20260102030403000000"
        );
        assert_eq!((rollout.window(), rollout.is_aborted()), (3, true));
    }
}

#[test]
fn what_the_first_format_could_say_is_written_the_same() {
    let folder = tempfile::tempdir().unwrap();
    let mut journal = Journals::under(folder.path())
        .create("salt01", "root", &plan())
        .unwrap();
    for line in FORMAT_1.lines().skip(1) {
        journal.note(&serde_json::from_str(line).unwrap());
    }
    journal.flush().unwrap();
    let written = fs::read_to_string(&journal.path).unwrap();
    assert_eq!(written, FORMAT_1.replace(r#""format":1"#, r#""format":2"#));
    assert_eq!(
        journal.path.metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
}

#[test]
fn arguments_come_back_exactly() {
    let folder = tempfile::tempdir().unwrap();
    let (journals, mut plan) = (Journals::under(folder.path()), plan());
    plan.call.args = vec![Value::Map(vec![(
        Value::Int(1),
        Value::Float(f64::INFINITY),
    )])];
    journals.create("salt01", "root", &plan).unwrap();
    assert_eq!(
        journals.read(&plan.id).unwrap().rollout.plan().as_ref(),
        &plan
    );
}

#[test]
fn a_journal_cut_anywhere_past_its_header_opens_and_can_be_continued() {
    let folder = tempfile::tempdir().unwrap();
    let (journals, plan) = (Journals::under(folder.path()), plan());
    let path = journals.create("salt01", "root", &plan).unwrap().path;
    let header = FORMAT_1.find('\n').unwrap();
    for cut in header..header + 200 {
        fs::write(&path, &FORMAT_1[..cut]).unwrap();
        let (mut journal, recorded) = journals.open(&plan.id).unwrap();
        let mut expected = recorded.rollout;
        journal.note(&window(7));
        journal.flush().unwrap();
        // Another test may fork while the lock is held, and so keep it past the drop.
        journal.file.unlock().unwrap();
        expected.apply(&window(7));
        assert_eq!(
            journals.read(&plan.id).unwrap().rollout,
            expected,
            "cut at {cut}"
        );
    }
}

#[test]
fn damage_before_the_end_and_what_a_later_release_wrote_are_refused() {
    let error = |from, to| Recorded::parse(FORMAT_1.replacen(from, to, 1).as_bytes()).unwrap_err();
    assert_eq!(error(r#""step":"start""#, "\0"), ParseError::Damaged(2));
    assert_eq!(error("abort", "rewind"), ParseError::Damaged(25));
    assert_eq!(
        error(r#""format":1,"master""#, r#""format":3,"origin""#),
        ParseError::Newer(3)
    );
}

#[test]
fn only_one_holds_a_journal() {
    let folder = tempfile::tempdir().unwrap();
    let (journals, plan) = (Journals::under(folder.path()), plan());
    let _held = journals.create("salt01", "root", &plan).unwrap();
    assert!(journals.is_driven(&plan.id));
    assert!(matches!(journals.open(&plan.id), Err(Error::Busy(_))));
}

#[test]
fn a_step_that_could_not_be_written_is_dropped_and_what_was_noted_is_not() {
    let folder = tempfile::tempdir().unwrap();
    let (journals, plan) = (Journals::under(folder.path()), plan());
    let mut journal = journals.create("salt01", "root", &plan).unwrap();
    let writable = std::mem::replace(&mut journal.file, File::open(&journal.path).unwrap());
    journal.note(&window(7));
    journal.commit(&window(8)).unwrap_err();
    journal.file = writable;
    journal.flush().unwrap();
    assert_eq!(journals.read(&plan.id).unwrap().rollout.window(), 7);
}
