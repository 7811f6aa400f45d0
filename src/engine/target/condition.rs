//! What follows `is@`.

use std::time::Duration;

use crate::engine::activity::Status;
use crate::engine::activity::overview::{Column, Row};
use crate::engine::data::time::parse_age;

pub const EXAMPLES: [&str; 5] = ["up", "unreachable", "drifted", "failing", "absent:30d"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Up,
    Unreachable,
    Past(Past),
}

/// It is answered from earlier jobs, with no ping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Past {
    Highstate(Status),
    Absent(Duration),
}

impl Condition {
    pub fn read(pattern: &str) -> Option<Self> {
        Some(match pattern {
            "up" => Self::Up,
            "unreachable" => Self::Unreachable,
            "drifted" => Self::Past(Past::Highstate(Status::Drifted)),
            "failing" => Self::Past(Past::Highstate(Status::Failed)),
            _ => Self::Past(Past::Absent(
                parse_age(pattern.strip_prefix("absent:")?).ok()?,
            )),
        })
    }
}

impl Past {
    pub fn read(pattern: &str) -> Option<Self> {
        match Condition::read(pattern)? {
            Condition::Past(past) => Some(past),
            _ => None,
        }
    }

    /// `None` if that is unknown.
    pub fn holds(self, row: &Row) -> Option<bool> {
        match self {
            Self::Highstate(status) => row.highstate.map(|it| it.findings.status() == status),
            Self::Absent(age) => row.is_absent(age),
        }
    }

    pub fn explain(self, row: &Row) -> String {
        match (self, self.holds(row)) {
            (Self::Highstate(_), None) => "no highstate of it is known".into(),
            (Self::Absent(_), None) => "it is not known when it was last heard".into(),
            (Self::Absent(_), Some(_)) => format!("last heard: {}", row.cell(Column::Heard)),
            (Self::Highstate(_), Some(_)) => {
                let [status, age, result] =
                    [Column::Highstate, Column::Age, Column::Result].map(|it| row.cell(it));
                format!("{status} {age} ago: {result}")
            }
        }
    }
}
