//! Which names are those of secrets. Case, `_` and `-` make no difference.

use tracetap_abi::{Event, Value};

/// A longer text is no name.
const MAX_NAME: usize = 128;

/// Where in a name a word must be.
#[derive(Clone, Copy)]
enum Place {
    Anywhere,
    End,
    Whole,
}

const USUAL: [(Place, &[&str]); 3] = [
    (
        Place::Anywhere,
        &[
            "password",
            "passwd",
            "passphrase",
            "secret",
            "apikey",
            "privatekey",
            "accesskey",
            "authorization",
            "cookie",
            "credential",
            "creditcard",
            "cardnumber",
            "sessionid",
        ],
    ),
    // Not `tokens` or `tokenizer`.
    (Place::End, &["token", "pwd"]),
    (Place::Whole, &["auth", "cvv", "cvc", "jwt", "ssn"]),
];

/// A word, and a bit for each letter in it, by which most names are ruled out at once.
struct Word(Vec<u8>, u32, Place);

pub struct Names(Vec<Word>);

/// Writes a name in lower case with no `_` or `-`. Returns that and its letters, or `None` if it is no name.
#[inline]
fn fold<'b>(name: &[u8], buffer: &'b mut [u8; MAX_NAME]) -> Option<(&'b [u8], u32)> {
    let (mut length, mut letters) = (0, 0);
    for byte in name.get(..MAX_NAME).map_or(Some(name), |_| None)? {
        match byte {
            b'_' | b'-' => {}
            ..=b' ' => return None,
            _ => {
                (buffer[length], length, letters) =
                    (byte.to_ascii_lowercase(), length + 1, letters | 1 << (byte % 32))
            }
        }
    }
    Some((&buffer[..length], letters))
}

impl Word {
    fn new(word: &str, place: Place) -> Option<Self> {
        let buffer = &mut [0; MAX_NAME];
        let (folded, letters) = fold(word.as_bytes(), buffer).filter(|(folded, _)| !folded.is_empty())?;
        Some(Self(folded.into(), letters, place))
    }
}

impl Names {
    pub fn usual() -> Self {
        Self(
            USUAL
                .iter()
                .flat_map(|(place, words)| words.iter().filter_map(|word| Word::new(word, *place)))
                .collect(),
        )
    }

    /// Exactly the names of a comma list. `None` if one of them is empty, too long, or has a space.
    pub fn exactly(list: &str) -> Option<Self> {
        list.split(',').map(|word| Word::new(word.trim(), Place::Whole)).collect::<Option<_>>().map(Self)
    }

    pub fn has(&self, name: &[u8]) -> bool {
        let buffer = &mut [0; MAX_NAME];
        let Some((name, letters)) = fold(name, buffer) else { return false };
        let is_in_name = |Word(word, _, place): &Word| match place {
            Place::Anywhere => name.windows(word.len()).any(|part| part == word),
            Place::End => name.ends_with(word),
            Place::Whole => name == word,
        };
        self.0.iter().filter(|Word(_, needed, _)| needed & !letters == 0).any(is_in_name)
    }

    /// Whether a value is a string that is one of them.
    #[inline(never)]
    pub fn has_value(&self, event: &Event, value: Value) -> bool {
        event.text(value, &mut [0; MAX_NAME]).is_some_and(|name| self.has(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_names_are_known_however_they_are_spelt() {
        let has = |name: &str| Names::usual().has(name.as_bytes());
        for name in [
            "password",
            "DB_PASSWORD",
            "X-Api-Key",
            "accessToken",
            "HTTP_AUTHORIZATION",
            "set-cookie",
            "auth",
        ] {
            assert!(has(name), "{name}");
        }
        for name in ["", "user", "tokens", "author", "key", "wrong password", &"secret".repeat(30)] {
            assert!(!has(name), "{name}");
        }
    }

    #[test]
    fn given_names_are_whole() {
        let names = Names::exactly("pin, Card-No,пароль").unwrap();
        let found = ["PIN", "card_no", "пароль", "spin", "password"].map(|name| names.has(name.as_bytes()));
        assert_eq!(found, [true, true, true, false, false]);
        assert!(["", "a,,b", "two words"].iter().all(|list| Names::exactly(list).is_none()));
    }
}
