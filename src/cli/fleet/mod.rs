//! `saltscope fleet`.

pub mod export;

use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;
use strum::VariantArray;

use super::format::Format;
use super::output::Stream;
use super::target::TargetArgs;
use super::timeout::TimeoutArg;
use super::{Context, Exit, exit, output};
use crate::engine::MinionId;
use crate::engine::activity::Reading;
use crate::engine::activity::export::{Document, Minion};
use crate::engine::activity::overview::{Column, Concern, Overview};
use crate::engine::activity::states::{self, StateRow, Trouble};
use crate::engine::data::text::{self, counted, number, some_of};
use crate::engine::data::time::parse_age;
use crate::session::activity::ReadActivity;
use crate::session::target::{ListKeys, PingMinions, PreviewTarget};
use crate::session::{Session, now};

const CHECKED: [Concern; 3] = [Concern::Failing, Concern::Drifted, Concern::Absent];
/// A longer cell shifts only its own row.
const MAX_COLUMN: usize = 48;

#[derive(clap::Args)]
#[group(id = "fleet")]
pub struct Args {
    /// Which minions [default: all]
    target: Option<String>,

    /// List only those that are failing, drifted or absent, and exit 1 if there are any
    #[arg(long)]
    check: bool,

    /// How long a minion must go unheard to be absent
    #[arg(long, value_name = "AGE", default_value = "30d", value_parser = parse_age)]
    absent: Duration,

    /// List the states that failed, would change, or change on every run, each with its minions
    #[arg(long)]
    by_state: bool,

    /// id, key, reach, heard, version, highstate, age or result; the worst or the oldest comes first
    #[arg(long, value_name = "COLUMN", default_value = "id", value_parser = column)]
    sort: Column,

    /// Ping the minions first; nothing else here publishes
    #[arg(long)]
    ping: bool,

    /// Write their ids and grains, and the nodegroups, for `top` and `match` without a master; it
    /// has no pillar and no secret (- for standard output)
    #[arg(long, value_name = "FILE", conflicts_with_all = ["check", "by_state", "ping"])]
    export: Option<PathBuf>,

    #[command(flatten)]
    timeout: TimeoutArg,

    #[command(flatten)]
    kind: TargetArgs,
}

#[derive(Serialize)]
struct Line<'a> {
    id: &'a str,
    #[serde(flatten)]
    minion: &'a Minion<'a>,
}

#[derive(Serialize)]
struct StateRecord<'a> {
    id: &'a str,
    sls: &'a str,
    trouble: Trouble,
    minions: Vec<&'a MinionId>,
}

fn column(name: &str) -> Result<Column, &'static str> {
    name.parse()
        .map_err(|_| "use id, key, reach, heard, version, highstate, age or result")
}

pub async fn run(cx: &Context, args: Args) -> anyhow::Result<Exit> {
    let format = cx.format();
    if args.by_state {
        format.require("fleet --by-state", Format::DOCUMENTS)?;
    }
    format.require("fleet", &[Format::LISTS, &[Format::Csv]].concat())?;
    let mut session = cx.session(&args.timeout).await?;
    if let Some(path) = &args.export {
        let ids = args
            .kind
            .candidates(args.target.as_deref(), cx, &mut session)
            .await?;
        return export::run(cx, &mut session, ids, path).await;
    }
    let (mut ids, may_be_empty) = listed(&args, cx, &mut session).await?;
    if args.ping {
        let accepted = ids
            .iter()
            .filter(|id| session.state().keys.accepted.contains(*id));
        let ping = PingMinions(accepted.cloned().collect());
        session.run(ping).await.map_err(exit::of_read)?;
    }
    session.run(ReadActivity::Once).await;
    output::warn_all(session.take_problems());

    let overview = session.state().overview(now());
    let (is_empty, summary) = (
        ids.is_empty() && !may_be_empty,
        summary(overview, &ids, args.absent),
    );
    if args.check {
        ids.retain(|id| {
            CHECKED
                .iter()
                .any(|it| overview.row(id).has(*it, args.absent))
        });
    }
    overview.sort(&mut ids, args.sort);
    if args.by_state {
        print_states(cx, &states::troubled(&overview.activity.known, &ids))?;
    } else {
        print_minions(cx, overview, &ids)?;
    }
    if format == Format::Text {
        cx.out.line(summary);
    }
    let has_trouble = args.check && !ids.is_empty();
    match &overview.activity.reading {
        // A check that could not look has not passed.
        Reading::Incomplete(why) if args.check && !has_trouble => return Err(why.clone().into()),
        Reading::Incomplete(why) => output::warn(format!("this may be out of date: {why}")),
        _ => {}
    }
    Ok(match (is_empty, has_trouble) {
        (true, _) => Exit::NoMatch,
        (_, true) => Exit::Failed,
        _ => Exit::Ok,
    })
}

/// Those that match, and the keys that are not accepted and match by id; and whether a check
/// passes if there are none.
async fn listed(
    args: &Args,
    cx: &Context,
    session: &mut Session,
) -> anyhow::Result<(Vec<MinionId>, bool)> {
    session.run(ListKeys).await?;
    let text = args.target.as_deref().unwrap_or("*");
    let target = args.kind.target(text, cx, session).await?;
    let command = PreviewTarget {
        needs_grains: true,
        ..PreviewTarget::of(target.clone())
    };
    let preview = cx.preview(session, command).await?;
    if !preview.is_valid() {
        return Err(Exit::Usage.because("the target is invalid"));
    }
    if !preview.unknown.is_empty() {
        let names = some_of(preview.ids(&preview.unknown), 3);
        output::say(format!(
            "note: it is not known whether the target matches {names}; they are left out"
        ));
    }
    let mut ids = preview.ids(&preview.matching);
    let state = session.state();
    ids.extend(
        state
            .query(target)
            .matching_by_id(state.overview(now()).unaccepted()),
    );
    Ok((ids, args.check && preview.asks_of_the_past()))
}

fn summary(overview: Overview, ids: &[MinionId], absent: Duration) -> String {
    let rows: Vec<_> = ids.iter().map(|id| overview.row(id)).collect();
    let counts = Concern::VARIANTS.iter().filter_map(|concern| {
        let count = rows.iter().filter(|row| row.has(*concern, absent)).count();
        (count > 0).then(|| format!("{} {}", number(count), concern.words(absent)))
    });
    Vec::from_iter([counted(ids.len(), "minion")].into_iter().chain(counts)).join(", ")
}

fn print_minions(cx: &Context, overview: Overview, ids: &[MinionId]) -> anyhow::Result<()> {
    let document = || Document::new(overview, ids);
    match cx.format() {
        Format::Json => cx.out.json(&document())?,
        Format::Jsonl => {
            for (id, minion) in &document().minions {
                cx.out.json_line(&Line { id, minion })?;
            }
        }
        Format::Ids => cx.out.lines(ids),
        Format::Csv => cx
            .out
            .escaped(Stream::Results, String::from_utf8(document().csv()?)?),
        _ => {
            let rows: Vec<_> = ids.iter().map(|id| overview.row(id)).collect();
            let cells = rows
                .iter()
                .map(|row| Column::VARIANTS.iter().map(|it| row.cell(*it)).collect());
            print_table(
                cx,
                Column::VARIANTS.iter().map(|it| it.heading()),
                cells.collect(),
            );
            for (row, grain) in rows
                .iter()
                .filter_map(|row| Some((row, row.contradicted_grain.as_ref()?)))
            {
                let version = row.salt_version.as_deref().unwrap_or_default();
                cx.out.line(format!(
                    "! {}: its test.version is {version}, and its saltversion grain {grain}",
                    row.id
                ));
            }
        }
    }
    Ok(())
}

fn print_states(cx: &Context, rows: &[StateRow]) -> anyhow::Result<()> {
    let records = rows.iter().map(|row| StateRecord {
        id: &row.state.id,
        sls: &row.state.sls,
        trouble: row.trouble,
        minions: row.minions.iter().map(|(id, _)| id).collect(),
    });
    if cx.format() == Format::Json {
        return cx
            .out
            .json(&serde_json::json!({"states": records.collect::<Vec<_>>()}));
    }
    let cells = |it: StateRecord| {
        vec![
            it.trouble.words().into(),
            number(it.minions.len()),
            it.id.into(),
            it.sls.into(),
            some_of(it.minions, 3),
        ]
    };
    print_table(
        cx,
        ["OUTCOME", "MINIONS", "STATE", "SLS", "ON"],
        records.map(cells).collect(),
    );
    Ok(())
}

fn print_table(
    cx: &Context,
    headings: impl IntoIterator<Item = &'static str>,
    mut rows: Vec<Vec<String>>,
) {
    if rows.is_empty() {
        return;
    }
    rows.insert(0, headings.into_iter().map(Into::into).collect());
    let widest = |column: usize| {
        rows.iter()
            .map(|row| text::width(&row[column]))
            .filter(|it| *it <= MAX_COLUMN)
            .max()
    };
    let widths: Vec<_> = (0..rows[0].len())
        .map(|column| widest(column).unwrap_or(0))
        .collect();
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| text::padded(cell, *width));
        Vec::from_iter(cells).join("  ").trim_end().to_owned()
    };
    cx.out.lines(rows.iter().map(line).chain([String::new()]));
}
