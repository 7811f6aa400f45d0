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
    Waiting,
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
    Asking,
    MatchedLate,
    Unresponsive,
    MasterWasAway,
    KeyDeleted,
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

    /// Whether refreshing the minion's grains and pillar would mend it.
    pub fn wants_refresh(self) -> bool {
        matches!(self, Self::Uncached | Self::StaleCache)
    }

    #[rustfmt::skip]
    fn meaning(self) -> Meaning {
        let (status, ran, brief, text, remedy) = match self {
            Self::StillRunning => (Status::Running, Ran::Yes, "seen at work on it",
                "The job is still running on it.",
                "Wait, or stop it with saltutil.term_job."),
            Self::Queued => (Status::Running, Ran::Unknown, "queued behind other jobs",
                "The minion is running another job, and this one waits in its queue.",
                "Wait; saltutil.running shows what is ahead of it."),
            Self::MasterDown => (Status::Pending, Ran::Unknown, "the master is not answering",
                "The master stopped answering, so nothing is known of this minion. The job may run all the same.",
                "Do not send it again. Once the master is back, triage this job."),
            Self::NotAsked => (Status::Pending, Ran::Unknown, "no return, and could not be asked why",
                "No return came in time, and the minion could not be asked why. It may still be running the job.",
                "Do not send it again. Triage this job later, or where saltutil.find_job works."),
            Self::Asking => (Status::Pending, Ran::No, "no answer yet; joins if it answers in time",
                "It has not yet said whether it is there and matches. It gets the job if it does so in time.",
                "Wait."),
            Self::MatchedLate => (Status::Skipped, Ran::No, "matches, but said so too late",
                "It matches the target now, but said so only after the list of minions was fixed, so it was left out.",
                "Run the job on it. If the master's cache ruled it out, run saltutil.refresh_grains on it too."),
            Self::KeyDeleted => (Status::NoKey, Ran::Unknown, "key deleted as the job went out",
                "Its key was deleted just before the job went out. It cannot return, but it may have run the job.",
                "The minion's log, searched for this jid, would settle it."),
            Self::Unresponsive => (Status::Unreachable, Ran::Unknown, "heard since, but too slow to answer",
                "It was heard after the job went out, but answered no probe in time. It may be too busy, as with process_count_max or a high load, or have stopped since. It may be running the job.",
                "Do not resend. Triage again later, or wait longer with -t."),
            Self::MasterWasAway => (Status::Lost, Ran::Unknown, "the master was away; the return may be lost",
                "The master was away while the job was out. The minion is alive and has no such job now, so it may have run it and lost the return.",
                "Search the minion's log for this jid, or inspect the host, before you run the job again."),
            Self::Waiting => (Status::Pending, Ran::No, "waiting for its turn",
                "The rollout has not reached it yet.",
                "Wait; if the rollout was interrupted, saltscope resume goes on with it."),
            Self::Checking => (Status::Running, Ran::Yes, "yet to pass its health check",
                "The job is over, and the rollout waits for its health check to pass.",
                "Wait; if the rollout was interrupted, saltscope resume goes on with it."),

            Self::Uncached => (Status::NotMatching, Ran::No, "the master had no data cached",
                "It never matched. The master had no cached grains or pillar to tell from, and the minion says no.",
                "Run saltutil.refresh_pillar on it, which fills the master's cache."),
            Self::StaleCache => (Status::NotMatching, Ran::No, "the master's cached data is stale",
                "It never matched. The master's cached grains or pillar are stale: they say yes, and the minion says no.",
                "Run saltutil.refresh_grains or saltutil.refresh_pillar on it."),
            Self::UnexpandedNodegroup => (Status::NotMatching, Ran::No, "the target went out with N@ unexpanded",
                "It never matched. The target went out with a nodegroup (N@) unexpanded, and minions do not know the master's groups.",
                "Expand the nodegroup and send the job again, as saltscope run does."),
            Self::CommaInGlob => (Status::NotMatching, Ran::No, "a glob with a comma is not a list",
                "It never matched. The master split the glob at its commas, and minions do not.",
                "Send the names as a list, with -L."),
            Self::WrongForecast => (Status::NotMatching, Ran::No, "the master expected it all the same",
                "It never matched, and its cached data agrees now. Why the master expected it is unknown: the cache may have been refreshed since.",
                "saltscope match --why shows how this target reads for it today."),
            Self::SaysNo => (Status::NotMatching, Ran::No, "by its own answer",
                "It never matched: the cached data could not tell, and the minion says no.",
                "saltscope match --why shows why the cached data could not tell."),
            Self::NoLongerMatches => (Status::NotMatching, Ran::Unknown, "by today's data; unknown at the time",
                "It does not match today, but the job is too old for that to prove that it did not match then.",
                "The minion's log, searched for this jid, would settle it."),

            Self::NoSuchMinion => (Status::NoKey, Ran::No, "no such minion",
                "The master has no accepted key of this name.",
                "Correct the name, or accept the minion's key with salt-key."),
            Self::KeyNotAccepted => (Status::NoKey, Ran::No, "key pending or rejected",
                "Its key is pending or rejected, not accepted.",
                "Check the fingerprint with salt-key -f, then accept the key."),
            Self::KeyDenied => (Status::Unreachable, Ran::Unknown, "denied for signing in with a new key",
                "It answers nothing, and the master denied another key under its id: it was probably rebuilt, and so never got the job.",
                "Check the fingerprint with salt-key -f, delete the old key and accept the new one."),

            Self::DownBefore => (Status::Unreachable, Ran::Unknown, "silent since before the job",
                "It was already silent before the job, and answers nothing now. It probably did not run it, but a frozen minion still may.",
                "Check its salt-minion, and triage again before you run the job a second time."),
            Self::Silent => (Status::Unreachable, Ran::Unknown, "down, busy or cut off",
                "It answers nothing: it is down, frozen, too busy to answer or cut off, and these look alike. It may be running the job, or may yet run it.",
                "Do not resend blindly. Check the host, its load and its process_count_max; triage again once it answers."),
            Self::SilentMidJob => (Status::Unreachable, Ran::Unknown, "went silent while running the job",
                "It was seen running the job, and then stopped answering: it is too busy to answer, or has stopped. It may have done part of it, and may yet finish.",
                "Do not resend blindly. Check the host, its load and its process_count_max; triage again once it answers."),
            Self::UnreachableAtStart => (Status::Unreachable, Ran::No, "silent beforehand, so not sent the job",
                "It answered nothing when asked beforehand, so the job was not sent to it.",
                "Bring it back, then run the job on it."),

            Self::MissedWhileDown => (Status::Lost, Ran::Unknown, "came back after the job went out",
                "It restarted or reconnected after the job went out, and was never seen running it. It may have missed the job, or run it and lost the return.",
                "Search the minion's log for this jid before you run the job again."),
            Self::KilledMidJob => (Status::Lost, Ran::Unknown, "restarted in the middle of the job",
                "It was seen running the job, then restarted, and the job is gone. It may have done part of it.",
                "Inspect the host, or try the job with test=True, then run it again."),
            Self::ProcessDied => (Status::Lost, Ran::Unknown, "the job's process ended without a return",
                "It was seen running the job and is alive, but the job is gone and no return came. It may have done part or all of it.",
                "Read the minion's log for a crash, the out-of-memory killer or a failed return."),
            Self::IdleLink => (Status::Lost, Ran::Unknown, "missed the job and the first probe",
                "It missed the first probe and answered later ones, as when a firewall drops an idle link. It probably never got the job.",
                "Check the minion's log for this jid, and its tcp_keepalive settings."),
            Self::ReturnLost => (Status::Lost, Ran::Unknown, "alive and targeted, but no return came",
                "It is alive and targeted, but is not running the job and no return came. Whether it ran is unknown: it may have missed the job, or the return was lost or went to another master.",
                "The minion's log, searched for this jid, would settle it. Look on any other master too."),
            Self::ReturnDamaged => (Status::Lost, Ran::Yes, "returned, but the cached return is damaged",
                "It returned, but its entry in the job cache cannot be read.",
                "Check the master's disk. Do not run the job again just for its output."),

            Self::NoDataNoAnswer => (Status::Unknown, Ran::No, "no data to match on, and no answer",
                "There is no data to tell whether it matches, and it gave no answer when asked, so it was left out.",
                "Bring it back and run saltutil.refresh_pillar on it, which fills the master's cache."),
            Self::CannotAsk => (Status::Unknown, Ran::No, "no data to match on, and no way to ask",
                "Whether it matches is unknown, and it could not be asked, so it was left out.",
                "saltscope match --why shows what is missing. Name it in a list to include it."),
            Self::Stopped => (Status::Stopped, Ran::Unknown, "by a signal",
                "The job was stopped on it, and a stopped job sends no return. It may have done part of it.",
                "Inspect the host before you run the job again."),
            Self::Skipped => (Status::Skipped, Ran::No, "never started",
                "The job was never sent to it.",
                "Run the job on the skipped minions when it is safe."),
            Self::Unhealthy => (Status::Failed, Ran::Yes, "did not pass its health check",
                "The job was over, but the health check did not pass in time.",
                "Inspect the host before the rollout goes on."),
            Self::RestartedHealthy => (Status::Ok, Ran::Unknown, "restarted and healthy, with no return",
                "It restarted before the job could return, and then passed the health check.",
                "Nothing, if the job was meant to restart it; otherwise read its log."),
        };
        Meaning { status, ran, brief, text, remedy }
    }
}
