use pubtx_config::TomlFile;
use pubtx_http::Profile;

use super::profile;
use crate::support::assert_has;

#[test]
fn each_is_refused_with_its_fix() {
    let listed = "marker.field = '/ref'\nlookup = { path = '/posts', items = '' }\n";
    for (settings, fix) in [
        ("create.method = 'GET'", "use \"POST\""),
        ("create.path = 'https://elsewhere.example/'", "a path starts with /"),
        ("create.path = '/posts?token={secret}'", "belongs under [auth]"),
        ("create.path = '/posts/{id}'", "not known at this step"),
        ("create.path = '/{board}'", "use {params.NAME}"),
        ("create.path = '/posts?labelSelector=a%3D{params.team}'", "limited params"),
        ("create.timeout = '0s'", "above zero"),
        ("create.id = 'data.id'", "write it like \"/data/id\""),
        ("create.id = ['{key}']", "an id is a pointer"),
        ("create.headers.Host = 'a'", "pubtx sets Host itself"),
        ("create.rules = [{ status = [500], means = 'rejected' }]", "can follow a write that took effect"),
        ("create.rules = [{ status = [408], means = 'throttled' }]", "can follow a write that took effect"),
        ("create.rules = [{ status = [404], means = 'accepted' }]", "cannot mean accepted"),
        ("create.rules = [{ status = [429], means = 'not_sent' }]", "use \"throttled\""),
        ("create.rules = [{ means = 'rejected' }]", "would match every response"),
        ("create.rules = [{ status = [409], means = 'exists' }]", "add [unique]"),
        ("key = { header = 'Key', query = 'key' }", "exactly one of"),
        (
            "amend = { method = 'DELETE', path = '/posts/{id}' }",
            "amend.method: use \"POST\", \"PUT\" or \"PATCH\"",
        ),
        ("amend = { method = 'PUT', path = '/posts/{id}?token={secret}' }", "belongs under [auth]"),
        ("withdraw = { method = 'DELETE', path = '/posts/{id}' }", "needs `gone`"),
        ("key.path = true", "write {key} in create.path"),
        ("key = { header = 'Key', max_length = 8 }", "at least 16"),
        ("lookup = { path = '/posts', items = '' }", "add a [marker]"),
        ("marker = { field = '/text', suffix = ' {key}' }", "put some text before {key}"),
        ("marker = { field = '/text', suffix = ' }}{key}' }", "no other placeholder or brace"),
        ("marker.field = '/ref'\nunique.path = '/names/{key}'", "means = \"exists\""),
        (&listed.replace("''", "'', next.cursor = '/next'"), "need the query `param`"),
        (&listed.replace("''", "'', max_pages = 0"), "from 1 to 1000"),
        ("key.body = '/ref'\nmarker = { field = '/ref', suffix = ' x:{key}' }", "holds the bare key"),
        (&format!("{listed}read_back.then = [{{ path = '/a', into = '/ref' }}]"), "makes no `then` reads"),
        ("read_back.path = '/posts/latest'", "write {id}"),
        ("read_back.method = 'POST'", "add reads_only = true"),
        ("read_back = { method = 'DELETE', reads_only = true }", "a read is"),
        ("read_back = { graphql = '{ a } mutation { b }', reads_only = true }", "a mutation is no read"),
        ("read_back = { graphql = '{ post(id: \"{id}\") { a } }', reads_only = true }", "use `variables`"),
        (r#"create.graphql = 'mutation { a(text: "ref:\"{key}\"") }'"#, "use `variables`"),
        ("create.graphql = 'mutation { a(name: {file.a.name}) }'", "use `variables`"),
        ("create.graphql = 'mutation { a(text: \"{payload./text}\") }'", "use `variables`"),
        ("create.body.token = '{secret}'", "belongs under [auth]"),
        ("create.body.words = '{payload./text}'\nmarker.field = '/ref'", "it leaves out /ref"),
        ("create.encoding = 'xml'", "the text of a document"),
        ("create = { encoding = 'xml', body = '<a><b>{payload./text}</a>' }", "expected `</b>`"),
        ("create = { encoding = 'xml', body = '<a>{payload./text}' }", "`</a>` not found"),
        ("create = { encoding = 'xml', body = '<a>Q & A {payload./text}</a>' }", "reference not closed"),
        ("create = { encoding = 'xml', body = '<a b={payload./text}></a>' }", "must be enclosed"),
        (
            "create.rules = [{ status = [409], means = 'exists' }]\nunique.path = '/posts/{key}'",
            "the create must send it",
        ),
        ("key = { header = 'Key', format = 'digits', max_length = 14 }", "at least 15"),
        (&listed.replace("''", "'', next = { cursor = '/next', body = '/after' }"), "only into a `body`"),
        ("read_back.compare = []", "compare at least one field"),
    ] {
        let error = profile(&format!("[post]\n{settings}")).expect_err(settings);
        assert_has(&error.cause, fix);
        assert!(error.line.is_some(), "{error}");
    }
    assert_has(&profile("auth = { header = 'Key', value = 'hunter2' }").unwrap_err().cause, "write {secret}");
}

#[test]
fn the_line_is_that_of_the_rule() {
    let text = pubtx_mock::KEYED_PROFILE.replace("[401]", "[503]");
    let line = text.lines().position(|line| line.contains("[503]")).unwrap() + 1;
    assert_has(
        &Profile::parse(&TomlFile::new("a.toml", text)).unwrap_err().to_string(),
        &format!("a.toml:{line}: "),
    );
}

#[test]
fn a_param_that_only_a_change_uses_is_refused() {
    let withdraw = "withdraw.method = 'DELETE'\nwithdraw.gone = [{ status = [404] }]";
    for change in [
        "amend = { method = 'PATCH', path = '/{params.board}/{id}' }",
        "amend = { method = 'PATCH', path = '/posts/{id}', headers.Board = '{params.board}' }",
        "amend = { method = 'PATCH', path = '/posts/{id}', fields.'/board' = '{params.board}' }",
        &format!("{withdraw}\nwithdraw.path = '/{{params.board}}/{{id}}'"),
        &format!("{withdraw}\nwithdraw.path = '/posts/{{id}}'\nwithdraw.witness = '/{{params.board}}'"),
    ] {
        let error = profile(&format!("[post]\n{change}")).expect_err(change);
        assert_has(&error.cause, "{params.board} can never be given");
        profile(&format!("[post]\ncreate.path = '/{{params.board}}'\n{change}")).expect(change);
    }
}
