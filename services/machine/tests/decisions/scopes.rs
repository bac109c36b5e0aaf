//! Which configs would publish everything again.

use pubtx_machine::{KnownScopes, LOCAL_SCOPE, Publisher};

fn caller(name: &'static str, token: u64) -> Publisher<'static> {
    Publisher { name, scope: name, is_scope_given: false, tokens: vec![token] }
}

#[test]
fn a_caller_that_may_have_left_its_scope_is_named() {
    let nobody = Publisher { tokens: Vec::new(), ..caller(LOCAL_SCOPE, 0) };
    let given = |scope| Publisher { scope, is_scope_given: true, ..caller("new", 1) };
    for (used, by_token, callers, left) in [
        ("old", vec![(1, "old")], vec![caller("old", 2)], None),
        ("old", vec![(1, "old")], vec![caller("old", 1), caller("new", 2)], None),
        ("old", vec![(1, "old")], vec![caller("new", 1)], Some("old")),
        ("old", vec![(1, "old")], vec![caller("new", 2)], Some("old")),
        ("old", vec![(1, "old"), (2, "new")], vec![caller("new", 3)], None),
        ("old", vec![(1, "old")], vec![given("old")], None),
        ("old", vec![(1, "old")], vec![given("new")], None),
        ("old", vec![(1, "old")], vec![nobody.clone()], Some("old")),
        // An older release remembered no tokens.
        ("old", vec![], vec![caller("new", 1)], Some("old")),
        ("old", vec![], vec![caller("old", 1), caller("new", 2)], None),
        (LOCAL_SCOPE, vec![], vec![nobody], None),
        (LOCAL_SCOPE, vec![], vec![caller("new", 1)], Some(LOCAL_SCOPE)),
        (LOCAL_SCOPE, vec![(1, "new")], vec![caller("new", 1)], Some(LOCAL_SCOPE)),
        (LOCAL_SCOPE, vec![], vec![given(LOCAL_SCOPE), caller("other", 2)], None),
    ] {
        let by_token =
            by_token.into_iter().map(|(token, scope): (u64, &str)| (token, scope.into())).collect();
        let known = KnownScopes { used: [used.into()].into(), by_token };
        assert_eq!(known.left_by(&callers).map(|(_, scope)| scope), left, "{known:?} {callers:?}");
    }
}
