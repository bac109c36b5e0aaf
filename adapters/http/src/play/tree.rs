//! Building JSON from places in it.

use pubtx_contract::{Json, MAX_DEPTH, Object};

/// No index makes a longer list than this.
const LONGEST_LIST: usize = 10_000;

/// Makes whatever is missing above the place, in place of anything that is in the way.
pub(super) fn put(tree: &mut Json, pointer: &str, value: Json) {
    let steps =
        pointer.split('/').skip(1).take(MAX_DEPTH).map(|step| step.replace("~1", "/").replace("~0", "~"));
    let mut place = tree;
    for step in steps {
        let index = step.parse::<usize>().ok().filter(|index| *index < LONGEST_LIST);
        match (&*place, index) {
            (Json::Object(_), _) | (Json::Array(_), Some(_)) => {}
            (_, Some(0)) => *place = Json::Array(Vec::new()),
            _ => *place = Json::Object(Object::new()),
        }
        place = match (place, index) {
            (Json::Array(items), Some(index)) => {
                items.resize(items.len().max(index + 1), Json::Null);
                &mut items[index]
            }
            (Json::Object(members), _) => members.entry(step).or_insert(Json::Null),
            (other, _) => other,
        };
    }
    *place = value;
}

/// The reverse of a form's `outer[inner]` and `list[0]`.
pub(super) fn of_form(fields: impl IntoIterator<Item = (String, String)>) -> Json {
    let mut tree = Json::Object(Object::new());
    for (name, value) in fields {
        let steps = name.split('[').map(|step| Json::pointer_to(step.trim_end_matches(']')));
        put(&mut tree, &String::from_iter(steps), Json::String(value));
    }
    tree
}
