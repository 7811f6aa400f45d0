use super::{Findings, Msg, Question};
use crate::engine::data::value::Value;
use crate::engine::data::yaml::load;
use crate::engine::fleet::grains::Inspection;
use crate::engine::fleet::grains::audit::Audit;
use crate::engine::fleet::grains::reads::{Block, Disk, Module};
use crate::ui::testing::Harness;

fn grains(rack: &str) -> Value {
    load(&format!(
        "{{os: Rocky, kernel: Linux, role: [public_service], meta_role: [], rack: {rack}}}"
    ))
    .unwrap()
}

fn inspected() -> Msg {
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
    let found = Inspection::new("web1".into(), &grains("r2"), &Ok(grains("r1")), &disk);
    Msg::Found(
        Question::Inspect("web1".into()),
        Ok(Findings::Minion(found)),
    )
}

#[test]
fn a_minion_shows_its_sources_and_offers_a_target() {
    let mut console = Harness::default();
    console
        .open(Msg::Open("web1".into()))
        .sees("Asking for the live grains");
    console.send(inspected()).press("down");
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
    let mut console = Harness::default();
    console.open(Msg::Check(ids.clone()));
    console.send(Msg::Found(Question::Check(ids), Ok(Findings::Audit(audit))));
    insta::assert_snapshot!("check", console.screen(80, 24));
    console
        .press("enter")
        .send(inspected())
        .sees("Grains of web1");
    console
        .press("esc")
        .sees("1 in step, 1 stale")
        .press("t")
        .sees("L@web1");
}

#[test]
fn an_answer_to_an_earlier_question_is_not_shown() {
    let mut console = Harness::default();
    console
        .open(Msg::Open("web1".into()))
        .open(Msg::Compare("web1".into(), "web2".into()));
    console.send(inspected()).sees("Asking for the live grains");
    let question = Question::Compare("web1".into(), "web2".into());
    console
        .send(Msg::Found(
            question.clone(),
            Err("web2 did not answer".into()),
        ))
        .sees("web2 did not answer");
    let pair = Findings::pair(
        ["web1".into(), "web2".into()],
        &[grains("r1"), grains("r2")],
    );
    console
        .send(Msg::Found(question, Ok(pair)))
        .sees("differ in 1 live grain")
        .sees("r1 → r2");
}
