//! A master's folders with a fleet in its cache, for commands that need no running master.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::transport::write;

/// `fleet` is as `tests/top/tree/fleet.json`. Returns the folder to give to `-c`.
pub fn deploy(root: &Path, mut settings: Value, fleet: &Value) -> PathBuf {
    settings["root_dir"] = json!(root);
    settings["pki_dir"] = json!("pki");
    settings["cachedir"] = json!("cache");
    settings["nodegroups"] = fleet.get("nodegroups").cloned().unwrap_or(json!({}));
    write(&root.join("conf/master"), settings.to_string());
    for folder in ["minions_pre", "minions_rejected", "minions_denied"] {
        std::fs::create_dir_all(root.join("pki").join(folder)).unwrap();
    }
    for (id, data) in fleet["minions"].as_object().unwrap() {
        write(&root.join("pki/minions").join(id), "");
        if let Some(grains) = data.get("grains") {
            let mut data =
                json!({"grains": grains, "pillar": data.get("pillar").unwrap_or(&json!({}))});
            data["grains"]["id"] = json!(id);
            write(
                &root.join(format!("cache/minions/{id}/data.p")),
                rmp_serde::to_vec(&data).unwrap(),
            );
        }
    }
    root.join("conf")
}
