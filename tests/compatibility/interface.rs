//! A released name stays. The fixtures only ever gain lines.

use std::collections::BTreeSet;

use pubtx_machine::{Effect, HoldKind, Outcome, Phase, Reason, State, Verdict};
use pubtx_orchestrator::ErrorReason;
use pubtx_proto as pb;

use crate::support::{Site, project_text};

#[track_caller]
fn assert_pinned(fixture: &str, current: BTreeSet<String>) {
    let pinned: BTreeSet<_> = project_text(fixture).lines().map(String::from).collect();
    assert_eq!(pinned.difference(&current).collect::<Vec<_>>(), [""; 0], "these were released, and are gone");
    let added: Vec<_> = current.difference(&pinned).cloned().collect();
    assert!(added.is_empty(), "add these to {fixture}:\n{}", added.join("\n"));
}

#[tokio::test]
async fn commands_and_flags() {
    let (site, mut commands, mut current) = (Site::new().await, vec![String::new()], BTreeSet::new());
    while let Some(command) = commands.pop() {
        let help = site.pubtx(&command.split_whitespace().chain(["-h"]).collect::<Vec<_>>()).await.ends(0);
        let listed = help
            .lines()
            .skip_while(|line| *line != "Commands:")
            .skip(1)
            .map_while(|line| line.split_whitespace().next());
        commands.extend(listed.filter(|name| *name != "help").map(|name| format!("{command} {name}")));
        let lines =
            help.lines().map(str::trim).filter(|line| line.starts_with('-') && !line.starts_with("-h"));
        let flags = lines.flat_map(|line| {
            line.split([' ', ',']).filter(|word| !word.is_empty()).take_while(|word| word.starts_with('-'))
        });
        let variables = help.split("[env: ").skip(1).filter_map(|rest| rest.split(['=', ']']).next());
        current.insert(format!("pubtx{command}"));
        current.extend(flags.chain(variables).map(|name| format!("pubtx{command} {name}")));
    }
    assert_pinned("tests/fixtures/released/flags.txt", current);
}

#[test]
fn error_reasons() {
    let current = ErrorReason::ALL.iter().map(|reason| format!("{} {:?}", reason.name(), reason.code()));
    assert_pinned("tests/fixtures/released/errors.txt", current.collect());
}

#[tokio::test]
async fn config_and_profile_keys() {
    let site = Site::new().await;
    for name in ["config.toml", "profile.toml"] {
        site.write(name, project_text(&format!("tests/fixtures/released/{name}")));
    }
    pubtx_http::install_tls_provider();
    let own = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    site.write("sealing.key", data_encoding::BASE64.encode(&[7; 32]));
    site.write("own.crt", own.cert.pem());
    site.write("own.key", own.signing_key.serialize_pem());
    site.pubtx(&["check", "--config", "config.toml"]).await.ends(0);
}

#[test]
fn the_machines_numbers_are_those_of_the_wire() {
    macro_rules! assert_twins {
        ($($name:ident),*) => {$(
            let own: Vec<_> = $name::ALL.iter().map(|value| (*value as i32, value.name())).filter(|value| value.0 > 0).collect();
            assert_eq!(own, pb::$name::all().map(|value| (value as i32, value.name())).collect::<Vec<_>>());
        )*};
    }
    assert_twins!(State, Phase, Effect, Reason, Outcome);
    for loss in pubtx_machine::Loss::ALL {
        assert_eq!(pb::Loss::try_from(*loss as i32).unwrap().as_str_name(), format!("LOSS_{}", loss.name()));
    }
    for kind in HoldKind::ALL {
        assert_eq!(
            pb::hold::Kind::try_from(*kind as i32).unwrap().as_str_name(),
            format!("KIND_{}", kind.name())
        );
    }
    for verdict in Verdict::ALL {
        let twin = pb::audit_result::Verdict::try_from(*verdict as i32).unwrap();
        assert_eq!(twin.as_str_name(), format!("VERDICT_{}", verdict.name()));
    }
}
