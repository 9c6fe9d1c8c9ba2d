//! Secrets in a pipeline: a URL's user, password and query, and the options that are named as secrets.
//!
//! They are known by their look alone, so this holds for every backend, loaded or not. Only a backend's
//! own options have them; any text of a pipeline that is kept or shown has been [concealed](conceal).

use super::rewrite;
use crate::model::error::Error;
use crate::model::error::Result;
use crate::model::error::refuse;

const HIDDEN: &str = "***";

pub(super) fn is_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace('_', "-");
    ["password", "token", "secret", "creds", "header", "-key", "apikey"]
        .iter()
        .any(|word| name.contains(word))
}

/// A URL's scheme with its `://`, its user and password, and the rest. The last `@` ends the password,
/// since people leave `/` and `@` in theirs.
fn split_url(text: &str) -> Option<(&str, Option<&str>, &str)> {
    let (scheme, rest) = text.split_at(text.find("://")? + 3);
    let is_scheme = scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.:/".contains(c));
    let login = rest.rsplit_once('@').filter(|_| !rest.starts_with('/'));
    is_scheme.then_some((scheme, login.map(|(login, _)| login), login.map_or(rest, |(_, place)| place)))
}

/// A URL without its secrets, or any other text as it is.
pub fn conceal_url(text: &str) -> String {
    let Some((scheme, login, place)) = split_url(text) else { return text.into() };
    // An `@` after a `?` may be in the query, and then so is what follows it.
    if login.is_some_and(|login| login.contains('?')) {
        return format!("{scheme}{HIDDEN}");
    }
    let login = login.map(|_| format!("{HIDDEN}@")).unwrap_or_default();
    let place = place.split_once('?').map_or(place.into(), |(path, _)| format!("{path}?{HIDDEN}"));
    format!("{scheme}{login}{place}")
}

fn conceal_value(name: &str, value: &str) -> String {
    let is_pem = value.contains("CERTIFICATE-----") || value.contains("PRIVATE KEY-----");
    if is_secret(name) || is_pem { HIDDEN.into() } else { conceal_url(value) }
}

/// A pipeline as it may be shown.
pub fn conceal(text: &str) -> String {
    let hide = |stage: &mut super::StageText| {
        stage.options.iter_mut().for_each(|(name, value)| *value = conceal_value(name, value));
        Result::Ok(())
    };
    rewrite(text, hide).unwrap_or_default()
}

/// A message about a pipeline, with no secret of a URL that it quotes, nor of these options.
pub(crate) fn conceal_in(error: Error, options: &[(String, String)]) -> Error {
    let hide = |message: String, (name, value): &(String, String)| {
        message.replace(&format!("{name}={value}"), &format!("{name}={}", conceal_value(name, value)))
    };
    let message = options.iter().fold(error.to_string(), hide);
    message.split('\'').map(conceal_url).collect::<Vec<_>>().join("'").into()
}

/// Puts the environment's variables for each `${NAME}`. In a URL's user and password, they are encoded.
pub fn expand_value(text: &str) -> Result<String> {
    match split_url(text) {
        Some((scheme, Some(login), place)) => {
            let encode = |byte: u8| match byte {
                b':' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => char::from(byte).to_string(),
                _ => format!("%{byte:02X}"),
            };
            let login = substitute(login, |value| value.bytes().map(encode).collect())?;
            Ok(format!("{scheme}{login}@{}", substitute(place, String::from)?))
        }
        _ => substitute(text, String::from),
    }
}

fn substitute(mut text: &str, write: impl Fn(String) -> String) -> Result<String> {
    let mut whole = String::new();
    while let Some((before, after)) = text.split_once("${") {
        whole.push_str(before);
        text = after;
        match variable(after) {
            Some((name, rest)) => {
                let Ok(value) = std::env::var(name) else {
                    refuse!("${{{name}}}: the environment has no such variable");
                };
                whole.push_str(&write(value));
                text = rest;
            }
            None => whole.push_str("${"),
        }
    }
    Ok(whole + text)
}

/// The name at the front of `NAME}...`, and the rest.
fn variable(text: &str) -> Option<(&str, &str)> {
    let is_name =
        |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    text.split_once('}').filter(|(name, _)| is_name(name))
}

/// [Expands](expand_value) each secret, each URL, and each value that is only `${NAME}`. It is done once,
/// where the user stands.
pub fn expand(text: &str) -> Result<String> {
    rewrite(text, |stage| {
        for (name, value) in &mut stage.options {
            let is_variable =
                value.strip_prefix("${").and_then(variable).is_some_and(|(_, rest)| rest.is_empty());
            if is_variable || is_secret(name) || split_url(value).is_some() {
                *value = expand_value(value)?;
            }
        }
        Ok(())
    })
}
