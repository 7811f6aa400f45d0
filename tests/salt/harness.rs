//! Runs each test under its own name, and starts only one lab for each group of tests.
//!
//! Several groups run at a time. The tests of one group run in the order listed, so one that
//! leaves the lab damaged goes last. After a failure, the rest of the group gets a new lab.

use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::process::ExitCode;
use std::sync::{Mutex, mpsc};
use std::thread;

use libtest_mimic::{Arguments, Trial};

/// `group!(start; a, b if condition)`: tests that each take the [`Fixture`] that `start` makes.
macro_rules! group {
    ($start:expr; $($($name:ident)::+ $(if $applies:expr)?),+ $(,)?) => {
        $crate::harness::Builder::new($start)
            $(.test(test_name!($($name)+), true $(&& $applies)?, |it| $($name)::+(it)))+
            .build()
    };
}

/// A test that takes no argument, and starts what it needs.
macro_rules! single {
    ($($name:ident)::+ $(if $applies:expr)?) => {
        $crate::harness::Builder::new(|| ())
            .test(test_name!($($name)+), true $(&& $applies)?, |()| $($name)::+())
            .build()
    };
}

macro_rules! test_name {
    ($($name:ident)+) => {
        concat!(module_path!(), $("::", stringify!($name)),+).trim_start_matches("salt::")
    };
}

pub fn run(groups: impl Iterator<Item = Group>) -> ExitCode {
    let mut args = Arguments::from_args();
    let (mut trials, mut queue) = (Vec::new(), Vec::new());
    for group in groups {
        let mut selected = Vec::new();
        for (index, name) in group.names.into_iter().enumerate() {
            let (sender, receiver) = mpsc::channel::<thread::Result<()>>();
            // A trial only waits for the result. A worker runs the test.
            let trial = Trial::test(name, move || {
                receiver.recv()?.map_err(|panic| resume_unwind(panic))
            });
            let trial = trial.with_ignored_flag(group.needs_root);
            if !(args.list || args.is_filtered_out(&trial) || args.is_ignored(&trial)) {
                selected.push((index, sender));
            }
            trials.push(trial);
        }
        queue.push((group.run, selected));
    }

    // With less than a core for each lab, live minions miss probes and tests fail.
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let workers = args.test_threads.unwrap_or(cores);
    args.test_threads = Some(trials.len());
    let queue = Mutex::new(queue.into_iter());
    let next = || queue.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..workers.max(1) {
            scope.spawn(|| {
                while let Some((run, selected)) = next() {
                    run(selected);
                }
            });
        }
        libtest_mimic::run(&args, trials).exit_code()
    })
}

/// What the tests of a group share: a lab, and perhaps more processes. Dropping it ends them.
pub trait Fixture: 'static {
    /// Removes the settings, history and journals that the previous test left.
    fn reset(&mut self);
}

impl Fixture for () {
    fn reset(&mut self) {}
}

pub struct Group {
    names: Vec<&'static str>,
    needs_root: bool,
    run: Box<dyn FnOnce(Selected) + Send>,
}

/// The index of each test to run, and where its result goes.
type Selected = Vec<(usize, mpsc::Sender<thread::Result<()>>)>;

impl Group {
    /// For tests that act as other Unix users or start a system package's server. They run only
    /// with `--ignored` or `--include-ignored`.
    pub fn needs_root(mut self) -> Self {
        self.needs_root = true;
        self
    }
}

pub struct Builder<F> {
    start: fn() -> F,
    names: Vec<&'static str>,
    bodies: Vec<fn(&mut F)>,
}

impl<F: Fixture> Builder<F> {
    pub fn new(start: fn() -> F) -> Self {
        Self {
            start,
            names: Vec::new(),
            bodies: Vec::new(),
        }
    }

    pub fn test(mut self, name: &'static str, applies: bool, body: fn(&mut F)) -> Self {
        if applies {
            self.names.push(name);
            self.bodies.push(body);
        }
        self
    }

    pub fn build(self) -> Group {
        let run = move |selected: Selected| {
            let last = selected.last().map(|(index, _)| *index);
            let mut kept = None;
            for (index, sender) in selected {
                let result = catch_unwind(AssertUnwindSafe(|| {
                    let mut fixture = kept.take().unwrap_or_else(self.start);
                    fixture.reset();
                    self.bodies[index](&mut fixture);
                    if Some(index) != last {
                        kept = Some(fixture);
                    }
                }));
                sender.send(result).unwrap();
            }
        };
        Group {
            names: self.names,
            needs_root: false,
            run: Box::new(run),
        }
    }
}
