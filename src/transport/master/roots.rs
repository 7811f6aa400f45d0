//! Where a master's state and pillar files are, if they can be read from here.

use super::{Backend, Master};
use crate::engine::data::value::Value;
use crate::engine::top::{Kind, Settings};
use crate::transport::roots::{Layout, Root, RootPaths};
use crate::transport::settings::{self, one_or_many};

const DEFAULT_ROOTS: [[&str; 2]; 2] = [
    ["/srv/salt", "/srv/spm/salt"],
    ["/srv/pillar", "/srv/spm/pillar"],
];
/// An environment of this name stands for any other, and so does this word in its paths.
const ANY_ENVIRONMENT: &str = "__env__";
const ASSUMED: &str = "the master's settings are not known here, so Salt's defaults and no external pillar are assumed";

impl Master {
    /// The deployed roots, and the settings that Salt reads them with.
    pub fn layout(&self) -> Layout {
        let unreadable = |why: &str, settings: Option<Settings>| Layout {
            roots: [(); 2].map(|()| RootPaths::unreadable(why)),
            caveats: settings
                .is_none()
                .then(|| ASSUMED.into())
                .into_iter()
                .collect(),
            settings: settings.unwrap_or_default(),
            elsewhere: Vec::new(),
        };
        let settings = match &self.0.backend {
            Backend::Local(local) => &local.settings,
            Backend::Api(_) => {
                return unreadable("the deployed tree cannot be read over salt-api", None);
            }
            Backend::Export(export) => {
                let mut layout =
                    unreadable("an exported fleet has no tree", export.settings.clone());
                let [states, pillar] = &mut layout.roots;
                (states.deployed, pillar.deployed) =
                    (export.file_roots.clone(), export.pillar_roots.clone());
                return layout;
            }
        };
        let top_settings = Settings::read(|name| settings.get(name));
        // Under sudo or a login, the process can read pillar that the user's grants do not cover.
        if self.info().restricted {
            return unreadable(
                "an ACL limits this user, so the deployed tree is not read",
                Some(top_settings),
            );
        }
        let backends = settings
            .get("fileserver_backend")
            .map_or(&[][..], one_or_many);
        let mut others = backends
            .iter()
            .map(Value::python_str)
            .filter(|it| !matches!(&**it, "roots" | "minion" | "minionfs"));
        let states = match others.next() {
            Some(backend) => RootPaths::unreadable(&format!(
                "the master serves states from {backend}, whose deployed tree cannot be read"
            )),
            None => paths(settings, Kind::States),
        };
        Layout {
            roots: [states, paths(settings, Kind::Pillar)],
            settings: top_settings,
            caveats: Vec::new(),
            elsewhere: Vec::new(),
        }
    }
}

fn paths(settings: &settings::Settings, kind: Kind) -> RootPaths {
    let setting = if kind == Kind::States {
        "file_roots"
    } else {
        "pillar_roots"
    };
    let default = [("base".into(), Value::list(DEFAULT_ROOTS[kind]))];
    let configured = settings
        .get(setting)
        .and_then(Value::as_map)
        .unwrap_or(&default);
    let mut roots = RootPaths::default();
    for (name, folders) in configured {
        let mut name = name.python_str().into_owned();
        if name == ANY_ENVIRONMENT {
            roots.incomplete = Some(format!("`{setting}` has `{ANY_ENVIRONMENT}`"));
            if configured
                .iter()
                .any(|(other, _)| other.as_str() == Some("base"))
            {
                continue;
            }
            name = "base".into();
        }
        let folders = one_or_many(folders).iter().filter_map(Value::as_str);
        let folders = folders.flat_map(|it| expanded(&it.replace(ANY_ENVIRONMENT, &name)));
        let folders = folders.map(|it| Root {
            path: it.clone().into(),
            deployed_at: Some(it),
            is_checkout: false,
        });
        roots.environments.push((name.clone(), folders.collect()));
    }
    let folders = |roots: &[Root]| roots.iter().flat_map(|it| it.deployed_at.clone()).collect();
    let all = roots
        .environments
        .iter()
        .map(|(name, roots)| (name.clone(), folders(roots)));
    roots.deployed = roots.incomplete.is_none().then(|| all.collect());
    roots
}

fn expanded(folder: &str) -> Vec<String> {
    match glob::glob(folder) {
        Ok(found) if folder.contains(['*', '?', '[']) => found
            .flatten()
            .map(|it| it.to_string_lossy().into())
            .collect(),
        _ => vec![folder.into()],
    }
}
