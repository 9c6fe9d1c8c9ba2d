//! Masks the secrets in a value of which there is only its text, such as an exception or a table's key.

use crate::{MASK, Names};

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_' || character == '-'
}

/// Writes the text with its secrets masked, and returns whether it had any. Only what is within brackets is looked at.
pub fn mask_text(names: &Names, text: &str, mut write: impl FnMut(&str)) -> bool {
    let (mut written, mut at) = (0, text.find(['{', '(', '[']).unwrap_or(text.len()));
    while let Some(start) = text[at..].find(is_in_word).map(|offset| at + offset) {
        at = text[start..]
            .find(|character| !is_in_word(character))
            .map_or(text.len(), |length| start + length);
        if let Some(secret) =
            names.has(&text.as_bytes()[start..at]).then(|| after_name(&text[..start], &text[at..])).flatten()
        {
            let start = text.len() - secret.len();
            write(&text[written..start]);
            write(MASK);
            at = start + length_of_value(secret);
            written = at;
        }
    }
    write(&text[written..]);
    written > 0
}

/// What follows a name and its separator, if it has one.
fn after_name<'a>(before: &str, after: &'a str) -> Option<&'a str> {
    let after = after.trim_start_matches(['"', '\'']).trim_start_matches(">>").trim_start();
    let is_first = before.trim_end_matches(['"', '\'', '<', 'b', ':']).ends_with(['{', '(', '[']);
    let mut separators =
        ["=>", "=", ": ", ":\"", ","].into_iter().filter(|separator| *separator != "," || is_first);
    let separator = separators.find(|separator| after.starts_with(separator))?;
    Some(after[separator.trim_end_matches('"').len()..].trim_start())
}

/// As far as the comma or the bracket that ends it.
fn length_of_value(text: &str) -> usize {
    let (mut depth, mut quote, mut characters) = (0, None, text.char_indices());
    while let Some((place, character)) = characters.next() {
        match (character, quote) {
            ('\\', Some(_)) => _ = characters.next(),
            (_, Some(open)) => quote = quote.filter(|_| character != open),
            ('"' | '\'', _) => quote = Some(character),
            ('{' | '(' | '[' | '<', _) => depth += 1,
            ('>', _) if depth == 0 || text[..place].ends_with('=') => {}
            (',' | '}' | ')' | ']', _) if depth == 0 => return place,
            ('}' | ')' | ']' | '>', _) => depth -= 1,
            _ => {}
        }
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_in_each_language_s_notation() {
        for (text, wanted) in [
            (r#"#{password => <<"a,}">>,user => ann}"#, "#{password => ***,user => ann}"),
            (r#"[{<<"cookie">>,<<1,2>>},{n,1}]"#, r#"[{<<"cookie">>,***},{n,1}]"#),
            ("#m:user{secret = #{a => 1},id = 7}", "#m:user{secret = ***,id = 7}"),
            (r"KeyError({'token': 'it\'s', 'n': 1})", "KeyError({'token': ***, 'n': 1})"),
            (r#"{"пароль" => 1, "passwd" => "cut..."#, r#"{"пароль" => 1, "passwd" => ***"#),
            ("erlang:secret:get/1:function-entry", "erlang:secret:get/1:function-entry"),
            ("[ok,password,next] auth:f/0 (auth.erl:3)", "[ok,password,next] auth:f/0 (auth.erl:3)"),
        ] {
            let mut masked = String::new();
            let had_any = mask_text(&Names::usual(), text, |part| masked.push_str(part));
            assert_eq!((masked.as_str(), had_any), (wanted, text != wanted));
        }
    }
}
