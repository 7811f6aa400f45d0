//! A job's summary: minions grouped by cause, unusual returns, and what silent minions share.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::engine::MinionId;
use crate::engine::data::text::{self, number};
use crate::engine::data::value::Value;
use crate::engine::fleet::Fleet;
use crate::engine::job::{Cause, Flag, Job, Ran, Row, Status};

/// The grains that often explain an outage.
const OUTAGE_GRAINS: &[&str] = &[
    "site",
    "datacenter",
    "dc",
    "location",
    "region",
    "zone",
    "rack",
    "domain",
    "master",
    "env",
    "saltversion",
    "os",
    "osfinger",
    "kernelrelease",
    "virtual",
    "cloud:zone",
];
/// With fewer silent minions than this, a shared value is likely to be chance.
const MIN_SILENT: usize = 2;
/// A trait is reported if 9 in 10 silent minions have it, and at most 1 in 10 of the others.
const MIN_TENTHS: usize = 9;
const MAX_TRAITS: usize = 4;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Triage {
    /// The minions that did not return, largest group first.
    pub causes: Vec<CauseGroup>,
    #[serde(skip)]
    pub flags: Vec<(Flag, Vec<MinionId>)>,
    pub shared: Vec<SharedTrait>,
    #[serde(skip)]
    caveat: Option<&'static str>,
}

#[derive(Clone, Debug, Serialize)]
pub struct CauseGroup {
    #[serde(rename = "cause_code")]
    pub cause: Cause,
    pub minions: Vec<MinionId>,
}

/// A cached grain value that the silent minions have and the minions that returned do not.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct SharedTrait {
    pub name: String,
    pub value: String,
    pub silent: usize,
    pub of_silent: usize,
    pub returned: usize,
    pub of_returned: usize,
}

impl Triage {
    pub fn of(job: &Job, fleet: &Fleet) -> Self {
        let mut causes: BTreeMap<Cause, Vec<MinionId>> = BTreeMap::new();
        let mut flags: BTreeMap<Flag, Vec<MinionId>> = BTreeMap::new();
        for row in job.rows() {
            if let Some(cause) = row.cause {
                causes.entry(cause).or_default().push(row.id.clone());
            }
            for flag in &row.flags {
                flags.entry(flag.clone()).or_default().push(row.id.clone());
            }
        }
        let mut causes: Vec<_> = causes
            .into_iter()
            .map(|(cause, minions)| CauseGroup { cause, minions })
            .collect();
        causes.sort_by_key(|group| std::cmp::Reverse(group.minions.len()));
        Self {
            causes,
            flags: flags.into_iter().collect(),
            shared: shared_traits(job, fleet),
            caveat: job.forecast_caveat(),
        }
    }

    /// All the causes in one line, if any minion did not return.
    pub fn headline(&self) -> Option<String> {
        let groups = self.causes.iter().map(CauseGroup::phrase);
        (!self.causes.is_empty()).then(|| groups.collect::<Vec<_>>().join("; "))
    }

    /// A line for each kind of unusual return, and for each trait that silent minions share.
    pub fn findings(&self) -> Vec<String> {
        let flags = self
            .flags
            .iter()
            .map(|(flag, minions)| format!("{}: {flag}", text::some_of(minions, 3)));
        flags
            .chain(self.shared.iter().map(SharedTrait::sentence))
            .chain(self.caveat.map(String::from))
            .collect()
    }
}

impl CauseGroup {
    pub fn phrase(&self) -> String {
        let (count, brief) = (number(self.minions.len()), self.cause.brief());
        match (self.cause.status(), self.cause.ran()) {
            (Status::NotMatching, Ran::No) => format!("{count} never matched: {brief}"),
            (status, _) => format!("{count} {status}: {brief}"),
        }
    }
}

impl SharedTrait {
    fn sentence(&self) -> String {
        format!(
            "{} of the {} silent minions have {} {}, but only {} of the {} that returned",
            number(self.silent),
            number(self.of_silent),
            self.name,
            text::line(&self.value),
            number(self.returned),
            number(self.of_returned),
        )
    }
}

/// `3 ok, 1 unreachable`.
pub fn tally(job: &Job) -> String {
    let mut counts: Vec<_> = job
        .counts()
        .map(|(status, count)| format!("{} {status}", number(count)))
        .collect();
    counts.extend(super::history::Tally::of(job).remarks_in_words());
    if counts.is_empty() {
        "no minions".into()
    } else {
        counts.join(", ")
    }
}

fn shared_traits(job: &Job, fleet: &Fleet) -> Vec<SharedTrait> {
    let is_silent = |row: &Row| matches!(row.status, Status::Unreachable | Status::Lost);
    if job.count(Status::Unreachable) + job.count(Status::Lost) < MIN_SILENT {
        return Vec::new();
    }
    let (of_silent, silent) = count_traits(job.rows().filter(|row| is_silent(row)), fleet);
    let (of_returned, returned) = count_traits(job.rows().filter(|row| row.has_returned()), fleet);
    let mut shared = Vec::new();
    for (key, silent) in silent {
        let returned = returned.get(&key).copied().unwrap_or(0);
        let is_common = silent >= MIN_SILENT && silent * 10 >= of_silent * MIN_TENTHS;
        let is_rare = of_returned > 0 && returned * 10 <= of_returned * (10 - MIN_TENTHS);
        if is_common && is_rare {
            shared.push(SharedTrait {
                name: key.0.into(),
                value: key.1,
                silent,
                of_silent,
                returned,
                of_returned,
            });
        }
    }
    shared.sort_by_key(|found| (found.returned, std::cmp::Reverse(found.silent)));
    shared.truncate(MAX_TRAITS);
    shared
}

type Traits = BTreeMap<(&'static str, String), usize>;

/// How many of the minions have cached grains, and how many have each trait.
fn count_traits<'a>(rows: impl Iterator<Item = &'a Row>, fleet: &Fleet) -> (usize, Traits) {
    let (mut known, mut traits) = (0, Traits::new());
    for minion in rows.filter_map(|row| fleet.find(&row.id)) {
        let grain =
            |name: &'static str| Some((name, fleet.grain(minion, name)?.python_str().into_owned()));
        let mut found: BTreeSet<_> = OUTAGE_GRAINS.iter().copied().filter_map(grain).collect();
        let ipv4 = fleet.grain(minion, "ipv4").unwrap_or_default();
        found.extend(subnets(&ipv4).map(|net| ("subnet", net)));
        known += usize::from(!found.is_empty());
        for key in found {
            *traits.entry(key).or_default() += 1;
        }
    }
    (known, traits)
}

fn subnets(ipv4: &Value) -> impl Iterator<Item = String> {
    let addresses = ipv4
        .as_list()
        .unwrap_or_default()
        .iter()
        .filter_map(|text| text.as_str()?.parse().ok());
    addresses
        .filter(|address: &std::net::Ipv4Addr| !address.is_loopback())
        .map(|address| ipnet::Ipv4Net::new_assert(address, 24).trunc().to_string())
}
