//! Why a minion gave no return, and what to do about it.

use serde::{Deserialize, Serialize};

use super::row::{Ran, Status};

/// The serialized names are `cause_code` in JSON and in stored outcomes: never rename one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    StillRunning,
    Queued,
    MasterDown,
    NotAsked,
    /// For its wave of a rollout.
    Waiting,
    /// A rollout's health check is running.
    Checking,

    Uncached,
    StaleCache,
    UnexpandedNodegroup,
    CommaInGlob,
    WrongForecast,
    SaysNo,
    NoLongerMatches,

    NoSuchMinion,
    KeyNotAccepted,
    KeyDenied,

    DownBefore,
    Silent,
    SilentMidJob,
    UnreachableAtStart,

    MissedWhileDown,
    KilledMidJob,
    ProcessDied,
    IdleLink,
    ReturnLost,
    ReturnDamaged,

    NoDataNoAnswer,
    CannotAsk,
    Stopped,
    Skipped,
    Unhealthy,
    RestartedHealthy,
    /// The roll call is still waiting for its answer.
    Asking,
    MatchedLate,
    Unresponsive,
    MasterWasAway,
    KeyDeleted,
    RunnerDied,
    RunnerNotAnnounced,
}

struct Meaning {
    status: Status,
    ran: Ran,
    brief: &'static str,
    text: &'static str,
    remedy: &'static str,
}

impl Cause {
    pub fn status(self) -> Status {
        self.meaning().status
    }

    pub fn ran(self) -> Ran {
        self.meaning().ran
    }

    /// A few words that follow the status.
    pub fn brief(self) -> &'static str {
        self.meaning().brief
    }

    pub fn text(self) -> &'static str {
        self.meaning().text
    }

    pub fn remedy(self) -> &'static str {
        self.meaning().remedy
    }

    /// Whether refreshing the minion's grains and pillar would fix it.
    pub fn wants_refresh(self) -> bool {
        matches!(self, Self::Uncached | Self::StaleCache)
    }

    #[rustfmt::skip]
    fn meaning(self) -> Meaning {
        let (status, ran, brief, text, remedy) = match self {
            Self::StillRunning => (Status::Running, Ran::Yes, "seen running the job",
                "The minion is still running the job.",
                "Wait, or stop it with saltutil.term_job."),
            Self::Queued => (Status::Running, Ran::Unknown, "queued behind other jobs",
                "The minion is running another job, and this one waits in its queue.",
                "Wait; saltutil.running shows what is ahead of it."),
            Self::MasterDown => (Status::Pending, Ran::Unknown, "the master is not answering",
                "The master stopped answering, so nothing is known about this minion. The job may still run.",
                "Do not send the job again. When the master is back, triage this job."),
            Self::NotAsked => (Status::Pending, Ran::Unknown, "no return, and could not be asked why",
                "No return came in time, and the minion could not be probed. It may still be running the job.",
                "Do not send the job again. Triage it later, or where saltutil.find_job works."),
            Self::Asking => (Status::Pending, Ran::No, "no answer yet; joins if it answers in time",
                "The minion has not yet answered whether it is up and matches. It gets the job if it answers in time.",
                "Wait."),
            Self::MatchedLate => (Status::Skipped, Ran::No, "matches, but answered too late",
                "The minion matches the target now, but it answered after the list of minions was fixed, so it was left out.",
                "Run the job on it. If the master's cache said that it does not match, also run saltutil.refresh_grains on it."),
            Self::KeyDeleted => (Status::NoKey, Ran::Unknown, "key deleted as the job was sent",
                "Its key was deleted just before the job was sent. It cannot return, but it may have run the job.",
                "Search the minion's log for this jid to see whether it ran the job."),
            Self::Unresponsive => (Status::Unreachable, Ran::Unknown, "seen after the job was sent, but too slow to answer",
                "The minion was seen after the job was sent, but it answered no probe in time. It may be too busy (process_count_max, high load), or it may have stopped since. It may be running the job.",
                "Do not resend. Triage again later, or wait longer with -t."),
            Self::MasterWasAway => (Status::Lost, Ran::Unknown, "the master was unavailable; the return may be lost",
                "The master was unavailable during the job. The minion is up and is not running the job now, so it may have run it and the return may be lost.",
                "Search the minion's log for this jid, or inspect the host, before you run the job again."),
            Self::Waiting => (Status::Pending, Ran::No, "waiting for its turn",
                "The rollout has not reached it yet.",
                "Wait; if the rollout was interrupted, saltscope resume continues it."),
            Self::Checking => (Status::Running, Ran::Yes, "health check not passed yet",
                "The job has finished, and the rollout is waiting for the health check to pass.",
                "Wait; if the rollout was interrupted, saltscope resume continues it."),

            Self::Uncached => (Status::NotMatching, Ran::No, "the master had no data cached",
                "It never matched. The master had no cached grains or pillar for it, and the minion says that it does not match.",
                "Run saltutil.refresh_pillar on it, which fills the master's cache."),
            Self::StaleCache => (Status::NotMatching, Ran::No, "the master's cached data is stale",
                "It never matched. The master's cached grains or pillar are stale: they match, but the minion says that it does not.",
                "Run saltutil.refresh_grains or saltutil.refresh_pillar on it."),
            Self::UnexpandedNodegroup => (Status::NotMatching, Ran::No, "the target was sent with N@ unexpanded",
                "It never matched. The target was sent with an unexpanded nodegroup (N@), and minions do not know the master's nodegroups.",
                "Expand the nodegroup and send the job again, as saltscope run does."),
            Self::CommaInGlob => (Status::NotMatching, Ran::No, "a glob with a comma is not a list",
                "It never matched. The master split the glob at its commas, and minions do not.",
                "Send the names as a list, with -L."),
            Self::WrongForecast => (Status::NotMatching, Ran::No, "the master expected it anyway",
                "It never matched, and its cached data agrees now. Why the master expected it is unknown: the cache may have been refreshed since.",
                "Run saltscope match --why to see how the target applies to it now."),
            Self::SaysNo => (Status::NotMatching, Ran::No, "the minion says that it does not match",
                "It never matched. The cached data could not decide, and the minion says that it does not match.",
                "Run saltscope match --why to see why the cached data could not decide."),
            Self::NoLongerMatches => (Status::NotMatching, Ran::Unknown, "does not match now; unknown when the job was sent",
                "It does not match now. The job is old, so the minion may have matched when the job was sent.",
                "Search the minion's log for this jid to see whether it ran the job."),

            Self::NoSuchMinion => (Status::NoKey, Ran::No, "no such minion",
                "The master has no accepted key of this name.",
                "Correct the name, or accept the minion's key with `saltscope keys accept ID`."),
            Self::KeyNotAccepted => (Status::NoKey, Ran::No, "key pending or rejected",
                "Its key is pending or rejected, not accepted.",
                "Check its fingerprint and accept its key: `saltscope keys accept ID`, or the minion's page."),
            Self::KeyDenied => (Status::Unreachable, Ran::Unknown, "a new key for its id was denied",
                "The minion does not answer, and the master denied another key with its id. It was probably rebuilt, and so never got the job.",
                "If the host was rebuilt, replace its key: `saltscope keys replace ID`, or the minion's page."),

            Self::DownBefore => (Status::Unreachable, Ran::Unknown, "silent since before the job",
                "The minion was silent before the job, and does not answer now. It probably did not run the job, but a frozen minion may still run it.",
                "Check its salt-minion, and triage again before you run the job a second time."),
            Self::Silent => (Status::Unreachable, Ran::Unknown, "down, busy or disconnected",
                "The minion does not answer. It is down, frozen, too busy or disconnected; saltscope cannot tell which. It may be running the job, or may run it later.",
                "Do not resend before you check. Check the host, its load and its process_count_max; triage again when it answers."),
            Self::SilentMidJob => (Status::Unreachable, Ran::Unknown, "went silent while running the job",
                "The minion was seen running the job, then stopped answering: it is too busy, or it has stopped. It may have done part of the job, and may still finish.",
                "Do not resend before you check. Check the host, its load and its process_count_max; triage again when it answers."),
            Self::UnreachableAtStart => (Status::Unreachable, Ran::No, "no answer beforehand, so the job was not sent",
                "The minion did not answer the check before the job, so the job was not sent to it.",
                "Bring it back, then run the job on it."),

            Self::MissedWhileDown => (Status::Lost, Ran::Unknown, "came back after the job was sent",
                "It restarted or reconnected after the job was sent, and was never seen running it. It may have missed the job, or run it and lost the return.",
                "Search the minion's log for this jid before you run the job again."),
            Self::KilledMidJob => (Status::Lost, Ran::Unknown, "restarted in the middle of the job",
                "It was seen running the job, then restarted, and the job is gone. It may have done part of it.",
                "Inspect the host, or try the job with test=True, then run it again."),
            Self::ProcessDied => (Status::Lost, Ran::Unknown, "the job's process ended without a return",
                "The minion was seen running the job and is up, but the job is gone and no return came. It may have done part or all of the job.",
                "Read the minion's log for a crash, the out-of-memory killer or a failed return."),
            Self::RunnerDied => (Status::Lost, Ran::Unknown, "the runner's process ended without a return",
                "The runner's process is gone, and no return from it was found. It may have done part of its work, and the jobs that it sent go on.",
                "Read the master's log, and look at those jobs, before you start it again."),
            Self::RunnerNotAnnounced => (Status::Unknown, Ran::Unknown, "its start was never announced",
                "The master gave the runner a jid, and has said nothing of it since. Salt 3008 does that for an unknown function.",
                "Check the function's name, and the master's log before you start it again."),
            Self::IdleLink => (Status::Lost, Ran::Unknown, "missed the job and the first probe",
                "It missed the first probe and answered later ones, as when a firewall drops an idle connection. It probably never got the job.",
                "Check the minion's log for this jid, and its tcp_keepalive settings."),
            Self::ReturnLost => (Status::Lost, Ran::Unknown, "up and targeted, but no return came",
                "The minion is up and targeted, but it is not running the job and no return came. It is unknown whether it ran the job: it may have missed it, or the return was lost or went to another master.",
                "Search the minion's log for this jid to see whether it ran the job. Also check any other master."),
            Self::ReturnDamaged => (Status::Lost, Ran::Yes, "returned, but the cached return is damaged",
                "It returned, but its entry in the job cache cannot be read.",
                "Check the master's disk. Do not run the job again just for its output."),

            Self::NoDataNoAnswer => (Status::Unknown, Ran::No, "no data to match on, and no answer",
                "There is no data to decide whether the minion matches, and it did not answer when asked, so it was left out.",
                "Bring it back and run saltutil.refresh_pillar on it, which fills the master's cache."),
            Self::CannotAsk => (Status::Unknown, Ran::No, "no data to match on, and no way to ask",
                "It is unknown whether the minion matches, and it could not be asked, so it was left out.",
                "Run saltscope match --why to see what is missing. To include the minion, name it in a list."),
            Self::Stopped => (Status::Stopped, Ran::Unknown, "by a signal",
                "The job was stopped on it, and a stopped job sends no return. It may have done part of it.",
                "Inspect the host before you run the job again."),
            Self::Skipped => (Status::Skipped, Ran::No, "never started",
                "The job was never sent to it.",
                "If a rollout left it waiting, go on with saltscope resume; after a halt, add --accept-failures. Otherwise run the job on it when that is safe."),
            Self::Unhealthy => (Status::Failed, Ran::Yes, "did not pass its health check",
                "The job finished, but the health check did not pass in time.",
                "Inspect the host before you continue the rollout."),
            Self::RestartedHealthy => (Status::Ok, Ran::Unknown, "restarted and healthy, with no return",
                "It restarted before the job could return, and then passed the health check.",
                "If the job was meant to restart the minion, do nothing. Otherwise read its log."),
        };
        Meaning { status, ran, brief, text, remedy }
    }
}
