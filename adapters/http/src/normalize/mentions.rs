//! Mentions on a federated server, which stores each as it spells that account itself.

use super::rewrite_after;

/// Puts mentions into lower case, and takes the domain off those of local accounts. A server at
/// `social.example.com` may name its accounts `@example.com`, so a host's parent domains are local too.
pub(super) fn shorten(text: &str, hosts: &[String]) -> String {
    let is_local = |domain: &str| {
        let is_parent = |host: &String| domain.contains('.') && host.ends_with(&format!(".{domain}"));
        hosts.iter().any(|host| host == domain || is_parent(host))
    };
    rewrite_after(text, '@', |before, rest| {
        // An `@` after one of these is in an email address or a URL, and is no mention.
        if before.ends_with(|letter: char| letter.is_alphanumeric() || "_=/".contains(letter)) {
            return None;
        }
        let user = name(rest)?;
        let domain = rest[user.len()..].strip_prefix('@').and_then(name);
        let whole = &rest[..user.len() + domain.map_or(0, |domain| domain.len() + 1)];
        let kept = if domain.is_some_and(|domain| is_local(&domain.to_lowercase())) { user } else { whole };
        Some((format!("@{}", kept.to_lowercase()), whole.len()))
    })
}

/// The name or domain that a text starts with. A dot or dash after it ends the sentence.
fn name(text: &str) -> Option<&str> {
    let end = text.find(|letter: char| !letter.is_alphanumeric() && !"_.-".contains(letter));
    Some(text[..end.unwrap_or(text.len())].trim_end_matches(['.', '-'])).filter(|name| !name.is_empty())
}
