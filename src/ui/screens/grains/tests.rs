use super::{GrainsScreen, Question};
use crate::engine::data::value::Value;
use crate::engine::data::yaml::load;
use crate::engine::fleet::grains::Inspection;
use crate::engine::fleet::grains::audit::Audit;
use crate::engine::fleet::grains::reads::{Block, Disk, Module};
use crate::engine::state::MasterState;
use crate::session::Error;
use crate::session::grains::{AuditGrains, CompareGrains, InspectGrains};
use crate::ui::testing::Harness;

fn grains(rack: &str) -> Value {
    load(&format!(
        "{{os: Rocky, kernel: Linux, role: [public_service], meta_role: [], rack: {rack}}}"
    ))
    .unwrap()
}

fn opened(question: Question) -> Harness {
    let mut console = Harness::default();
    console.ask(|cx| cx.push(GrainsScreen::new(question)));
    console
}

fn inspected(InspectGrains(id): InspectGrains, _: &MasterState) -> Result<Inspection, Error> {
    let block = |name: &str, text| Block::new(format!("/etc/salt/{name}"), load(text)).unwrap();
    let disk = Disk {
        config: Ok([vec![block("minion", "os: Rocky")], Vec::new(), Vec::new()]),
        file: Ok(Some(block(
            "grains",
            "{os: Alma, role: [public_service], rack: r2}",
        ))),
        modules: Ok(vec![Module {
            path: "meta.py".into(),
            sets: ["meta_role".into()].into(),
            reads: ["role".into()].into(),
        }]),
    };
    Ok(Inspection::new(id, &grains("r2"), &Ok(grains("r1")), &disk))
}

#[test]
fn a_minion_shows_its_sources_and_offers_a_target() {
    let mut console = opened(Question::Inspect("web1".into()));
    console.sees("Asking for the live grains");
    console.answer(inspected).press("down");
    insta::assert_snapshot!("minion", console.screen(80, 24));
    insta::assert_snapshot!("minion_wide", console.press("down").screen(140, 20));
    console
        .survives_any_size()
        .press("t")
        .sees("G@role:public_service");
}

#[test]
fn a_check_leads_to_a_minion_and_back() {
    let ids = vec!["web1".into(), "web2".into()];
    let mut audit = Audit::default();
    audit.record("web1".into(), &grains("r2"), Ok(grains("r1")));
    audit.record("web2".into(), &grains("r1"), Ok(grains("r1")));
    let mut console = opened(Question::Check(ids));
    console.answer(|_: AuditGrains, _| Ok(std::mem::take(&mut audit)));
    insta::assert_snapshot!("check", console.screen(80, 24));
    console
        .press("enter")
        .answer(inspected)
        .sees("Grains of web1");
    console
        .press("esc")
        .sees("1 in step, 1 stale")
        .press("t")
        .sees("L@web1");
}

#[test]
fn the_answer_for_a_closed_screen_is_dropped() {
    let mut console = opened(Question::Inspect("web1".into()));
    let pair = Question::Compare("web1".into(), "web2".into());
    console
        .press("esc")
        .ask(|cx| cx.push(GrainsScreen::new(pair)));
    console.answer(inspected).sees("Asking for the live grains");
    console
        .answer(|_: CompareGrains, _| Err(Error::NoGrains("web2".into())))
        .sees("web2 did not answer");
    console
        .press("p")
        .answer(|_: CompareGrains, _| Ok([grains("r1"), grains("r2")]))
        .sees("differ in 1 live grain")
        .sees("r1 → r2");
}
