//! Keeping the peers' figures of an earlier run, which take minutes to measure.

use serde_json::Value;

use super::job::Contestant;

/// `row`, with what the `old` one has of the `kept` contestants, if the two can be compared.
pub(super) fn with_peers(mut row: Value, old: &Value, kept: &[Contestant]) -> Value {
    if ["gpu", "method"].iter().any(|key| row[key] != old[key]) {
        return row;
    }
    let names = kept.iter().map(|contestant| contestant.name());
    for name in names.filter(|name| old["step_us"].get(name).is_some()) {
        for figure in ["step_us", "peak_bytes", "losses"] {
            if let Some(value) = old[figure].get(name) {
                row[figure][name] = value.clone();
            }
        }
        let theirs = old["versions"].as_array().into_iter().flatten();
        if let Some(versions) = row["versions"].as_array_mut() {
            versions.extend(theirs.filter(|it| it["contestant"] == name).cloned());
        }
        if name.starts_with("torch") {
            row["torch"] = old["torch"].clone();
        }
        row["peers_commit"] = old.get("peers_commit").unwrap_or(&old["commit"]).clone();
    }
    row
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn row(commit: &str, gpu: &str, times: Value) -> Value {
        let names = times.as_object().unwrap().keys();
        let versions = Vec::from_iter(names.map(|name| json!({"contestant": name})));
        json!({"commit": commit, "gpu": gpu, "step_us": times, "versions": versions})
    }

    #[test]
    fn a_kept_peer_stays_with_the_commit_that_timed_it() {
        let first = row(
            "a",
            "H100",
            json!({"burn": 9, "kindling": 2, "torch_eager": 5}),
        );
        let again = |commit, old| {
            with_peers(
                row(commit, "H100", json!({"kindling": 1})),
                &old,
                &[Contestant::Burn],
            )
        };
        let third = again("c", again("b", first));
        assert_eq!(third["step_us"], json!({"burn": 9, "kindling": 1}));
        let versions = json!([{"contestant": "kindling"}, {"contestant": "burn"}]);
        assert_eq!(third["versions"], versions);
        assert_eq!([&third["commit"], &third["peers_commit"]], ["c", "a"]);
    }

    #[test]
    fn nothing_is_kept_from_another_gpu() {
        let new = row("b", "H100", json!({"kindling": 1}));
        let old = row("a", "H200", json!({"burn": 9}));
        assert_eq!(with_peers(new.clone(), &old, &[Contestant::Burn]), new);
    }
}
