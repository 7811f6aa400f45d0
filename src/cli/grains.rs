//! `saltscope grains`.

use serde_json::json;

use super::format::Format;
use super::output;
use super::target::TargetArgs;
use super::timeout::TimeoutArg;
use super::{Context, Exit, exit};
use crate::engine::MinionId;
use crate::engine::data::fuzzy;
use crate::engine::data::text::{self, counted, some_of};
use crate::engine::fleet::grains::audit::{Audit, Difference};
use crate::engine::fleet::grains::{Inspection, Trap};

use crate::engine::results::returns::diff;
use crate::engine::results::returns::outline::Outline;
use crate::engine::target::Target;
use crate::session::Session;
use crate::session::grains::{AuditGrains, CompareGrains, InspectGrains, RefreshGrains};
use crate::session::target::{ListKeys, PreviewTarget};

const WIDEST_NAME: usize = 24;

#[derive(clap::Args)]
#[group(id = "grains")]
pub struct Args {
    /// A minion's id; with --check, a target
    #[arg(value_name = "ID")]
    minion: String,

    /// Only this grain, in full
    key: Option<String>,

    /// Show how another minion's live grains differ from this one's
    #[arg(long, value_name = "ID", conflicts_with_all = ["key", "check"])]
    compare: Option<String>,

    /// Check the master's cache against the live grains of all that match the target
    #[arg(long, conflicts_with = "key")]
    check: bool,

    /// With --check, run saltutil.refresh_grains where they differ
    #[arg(long, requires = "check")]
    refresh: bool,

    #[command(flatten)]
    target: TargetArgs,

    #[command(flatten)]
    timeout: TimeoutArg,
}

pub async fn run(cx: &Context, args: Args) -> anyhow::Result<Exit> {
    cx.format().require("grains", Format::DOCUMENTS)?;
    let mut session = cx.session(&args.timeout).await?;
    if args.check {
        return check(cx, &mut session, &args).await;
    }

    let id = accepted(&mut session, &args.minion).await?;
    if let Some(other) = &args.compare {
        let other = accepted(&mut session, other).await?;
        let both = CompareGrains([id.clone(), other.clone()]);
        let [ours, theirs] = session.run(both).await.map_err(exit::of_read)?;
        if cx.format() == Format::Json {
            let [ours, theirs] = Difference::sides(&ours, &theirs);
            cx.out
                .json(&json!({"differing": {&*id: ours, &*other: theirs}}))?;
        } else {
            print(cx, &diff::between([&id, &other], &ours, &theirs));
        }
        return Ok(Exit::Ok);
    }

    let mut inspection = session
        .run(InspectGrains(id))
        .await
        .map_err(exit::of_read)?;
    if let Some(key) = &args.key {
        inspection.narrow(key);
    }
    if cx.format() == Format::Json {
        cx.out.json(&inspection)?;
    } else {
        if args.key.is_some() {
            for (_, grain) in inspection.in_order() {
                print(cx, &grain.outline());
            }
        } else {
            list(cx, &inspection);
        }
        print_traps(cx, &inspection);
    }
    if let Some(key) = args.key
        && inspection.grains.is_empty()
    {
        let id = &inspection.id;
        return Err(Exit::NoMatch.because(format!(
            "{id} has no grain `{key}`; leave the key out to list them"
        )));
    }
    Ok(Exit::Ok)
}

async fn accepted(session: &mut Session, name: &str) -> anyhow::Result<MinionId> {
    let keys = session.run(ListKeys).await?;
    keys.accepted.get(name).cloned().ok_or_else(|| {
        let advice = match fuzzy::rank(name, &keys.accepted, |id| id, 3) {
            _ if let Some(why) = keys.explain_absence(|id| id == name) => why,
            near if near.is_empty() => "name one minion, or add --check for a target".to_owned(),
            near => format!("did you mean {}?", some_of(near, 3)),
        };
        Exit::NoMatch.because(format!("no accepted key is called `{name}`; {advice}"))
    })
}

fn list(cx: &Context, inspection: &Inspection) {
    let width = inspection
        .grains
        .keys()
        .map(|name| text::width(name))
        .max()
        .unwrap_or(0)
        .min(WIDEST_NAME);
    for (name, grain) in inspection.in_order() {
        let hidden = some_of(grain.shadowed.iter().map(|hidden| hidden.source.name()), 4);
        let hides = if hidden.is_empty() {
            hidden
        } else {
            format!("  (hides {hidden})")
        };
        cx.out.line(format!(
            "{}  {:7}  {}{hides}",
            text::padded(name, width),
            grain.source_word(),
            grain.summary()
        ));
    }
    let (count, stale) = (
        counted(inspection.grains.len(), "grain"),
        text::number(inspection.stale()),
    );
    cx.out.line("");
    cx.out.line(format!(
        "{count}, {stale} stale in the master's cache; a source with ? is inferred"
    ));
}

fn print_traps(cx: &Context, inspection: &Inspection) {
    for Trap {
        message, target, ..
    } in &inspection.traps
    {
        cx.out.line(format!("trap: {message}"));
        if let Some(target) = target {
            cx.out.line(format!(
                "      {}",
                Target::compound(target.clone()).arguments()
            ));
        }
    }
    output::warn_all(&inspection.gaps);
}

async fn check(cx: &Context, session: &mut Session, args: &Args) -> anyhow::Result<Exit> {
    let target = args.target.target(&args.minion, cx, session).await?;
    let preview = cx.preview(session, PreviewTarget::of(target)).await?;
    if !preview.is_valid() {
        return Ok(Exit::Usage);
    }
    let ids = preview.ids(&preview.matching);
    let unknown = preview.unknown.len();
    if unknown > 0 {
        output::warn(format!(
            "left out {} whose match is unknown; name them with -L",
            counted(unknown, "minion")
        ));
    }
    if ids.is_empty() {
        return Err(Exit::NoMatch.because("no minion matches this target"));
    }
    let audit = session.run(AuditGrains(ids)).await.map_err(exit::of_read)?;
    let mut refreshed = Vec::new();
    if args.refresh {
        refreshed = session.run(RefreshGrains(audit.to_refresh())).await?;
    }
    match cx.format() {
        Format::Json => {
            let mut report = serde_json::to_value(&audit)?;
            report["refreshed"] = json!(refreshed);
            cx.out.json(&report)?;
        }
        _ => describe_audit(cx, &audit, args.refresh.then_some(&refreshed)),
    }
    let is_well = audit.unchecked.is_empty() && audit.to_refresh().len() == refreshed.len();
    Ok(if is_well { Exit::Ok } else { Exit::Failed })
}

fn describe_audit(cx: &Context, audit: &Audit, refreshed: Option<&Vec<MinionId>>) {
    for (id, difference) in &audit.stale {
        cx.out
            .line(format!("{id}  stale: {}", some_of(difference.names(), 8)));
    }
    for id in &audit.uncached {
        cx.out.line(format!("{id}  not cached"));
    }
    for (id, why) in &audit.unchecked {
        cx.out.line(format!("{id}  not checked: {why}"));
    }
    cx.out.line(audit.summary());
    match (refreshed, audit.to_refresh().len()) {
        (_, 0) => {}
        (Some(refreshed), due) => cx.out.line(format!(
            "{} of {} took the refresh",
            refreshed.len(),
            counted(due, "minion")
        )),
        (None, _) => cx.out.line("--refresh updates those that differ"),
    }
}

fn print(cx: &Context, outline: &Outline) {
    cx.out.lines(outline.lines(0..outline.len()));
}
