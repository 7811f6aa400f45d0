//! What this person typed before, newest first, kept in the store.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Host;
use crate::store;
use crate::ui::Msg;

const MOST_KEPT: usize = 200;

pub fn read<T, M>(name: &str, host: &Host, deliver: fn(Vec<T>) -> M)
where
    T: DeserializeOwned + 'static,
    M: Into<Msg> + 'static,
{
    let document = host.session.store().of_person(name);
    host.spawn_blocking(move || report(document.read().map(Option::unwrap_or_default), deliver));
}

pub fn add<T, M>(name: &str, entry: T, host: &Host, deliver: fn(Vec<T>) -> M)
where
    T: Serialize + DeserializeOwned + PartialEq + Send + 'static,
    M: Into<Msg> + 'static,
{
    let document = host.session.store().of_person(name);
    let put_first = |entries: &mut Vec<T>| {
        entries.retain(|earlier| *earlier != entry);
        entries.insert(0, entry);
        entries.truncate(MOST_KEPT);
    };
    host.spawn_blocking(move || report(document.update(put_first), deliver));
}

fn report<T, M: Into<Msg>>(entries: Result<Vec<T>, store::Error>, deliver: fn(Vec<T>) -> M) -> Msg {
    entries.map_or_else(
        |error| Msg::Problem(error.to_string()),
        |entries| deliver(entries).into(),
    )
}
