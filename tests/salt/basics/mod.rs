//! Everyday use, on the default lab. Each test must leave the lab as it found it.

mod console;
mod jobs;
mod rollouts;
mod running;

use crate::harness::Group;
use crate::lab::Lab;

pub fn groups() -> Vec<Group> {
    vec![group!(|| Lab::builder().start();
        console::the_console_previews_and_runs_on_a_real_master,
        console::a_real_masters_job_shows_on_the_bus_and_in_the_list_without_its_secrets,
        console::salts_own_batch_shows_as_one_rollout,
        jobs::a_real_minions_functions_are_fetched_and_remembered,
        jobs::a_real_masters_jobs_are_listed_running_or_past,
        rollouts::a_check_that_reports_failure_does_not_pass,
        rollouts::another_accounts_rollout_is_found_through_the_job_cache,
        running::a_minion_without_cached_data_is_unknown_and_is_asked,
        running::nodegroups_are_expanded_before_they_are_sent,
        running::a_stale_cache_runs_nothing_on_a_minion_that_disagrees,
        running::a_slow_minion_is_waited_for_and_a_failure_keeps_its_retcode,
        running::one_jobs_returns_target_the_next,
        running::a_job_under_sudo_carries_the_persons_name,
        running::real_minions_answer_each_kind_of_question_as_previewed,
    )]
}
