//! Finds the places that [`queue`] reads, by watching a process to which each message tells its own
//! token and the length of the queue. No read here can fault. A place is taken only if it fits every
//! message and no other does.

use super::message_queue::{self, Field};
use super::tags;
use crate::enif::{Term, Traced};
use crate::vm::erlang;
use std::sync::{Mutex, OnceLock};
use tracetap_host::{Error, lock, memory};

/// How many words of the environment, of the process and of a signal are searched, and how many signals.
const ENV_WORDS: usize = 12;
const PROCESS_WORDS: usize = 128;
const SIGNAL_WORDS: usize = 6;
const SIGNALS: usize = 8;
/// How many messages `tracetap_probes:calibrate/0` has sent one at a time, and how many in all.
const SINGLES: usize = 8;
const MESSAGES: usize = SINGLES + 6;

/// For each message so far, the places that would have given the right answer.
type Fits = Vec<Vec<(Field, usize)>>;

/// While calibrating: the fits for the length, and for the signals.
static FITS: Mutex<Option<[Fits; 2]>> = Mutex::new(None);

/// Looks for the places, unless they are known.
pub fn calibrate() -> Result<(), Error> {
    if message_queue::LENGTH.get().is_some() && message_queue::SIGNALS.get().is_some() {
        return Ok(());
    }
    *lock(&FITS) = Some(Default::default());
    let outcome = erlang::send_known_messages();
    let [lengths, signals] = lock(&FITS).take().unwrap_or_default();
    conclude(&lengths, SINGLES, &message_queue::LENGTH);
    conclude(&signals, MESSAGES, &message_queue::SIGNALS);
    outcome
}

fn conclude(fits: &Fits, expected: usize, place: &OnceLock<(Field, usize)>) {
    let mut proven = fits.first().filter(|_| fits.len() == expected).cloned().unwrap_or_default();
    proven.retain(|candidate| fits.iter().all(|fitting| fitting.contains(candidate)));
    if let [only] = proven[..] {
        place.get_or_init(|| only);
    }
}

/// Learns from a message of tracetap's own, if it is `{tracetap_nif, queued | burst, Number}`. The
/// number is its token's label; and unless it is one of a burst, the queue's length.
#[cold]
pub fn sample(event: &Traced) -> Option<()> {
    let [_, kind, number] = event.message.as_tuple()?;
    (kind.is(tags::queued()) || kind.is(tags::burst())).then_some(())?;
    // The words past the environment's end are the VM's stack, which may point to the process too.
    let pointers = read(event.task.env.raw().addr(), ENV_WORDS).into_iter();
    let (env_word, process) = pointers
        .map(|address| read(address, PROCESS_WORDS))
        .enumerate()
        .find(|(_, process)| process.first() == Some(&event.task.raw()))?;
    let words =
        process.into_iter().enumerate().map(|(process_word, word)| (Field { env_word, process_word }, word));

    let length = number.as_u64()? as usize;
    let lengths = words
        .clone()
        .filter_map(|(field, word)| Some((field, length.checked_sub(word).filter(|by| *by <= 1)?)));
    let signals = words.filter_map(|(field, word)| Some((field, find_message(word, event.message, number)?)));
    let mut fits = lock(&FITS);
    let [of_length, of_signals] = fits.as_mut()?;
    of_length.extend(kind.is(tags::queued()).then(|| lengths.collect()));
    of_signals.push(signals.collect());
    Some(())
}

/// If a short list starts at the address, and in one of its items the message is followed by a token
/// with this label: the message's place in that item.
fn find_message(mut address: usize, message: Term, label: Term) -> Option<usize> {
    // A tuple's word is its address plus 2. After its header comes `{Flags, Label, ...}`.
    let is_token = |word: usize| read(word.wrapping_sub(2), 3).get(2) == Some(&label.raw());
    let mut place = None;
    for _ in 0..SIGNALS {
        let signal = read(address, SIGNAL_WORDS);
        place = place.or(signal.windows(2).position(|pair| pair[0] == message.raw() && is_token(pair[1])));
        address = *signal.first()?;
        if address == 0 {
            return place;
        }
    }
    None
}

/// As many of the words at an address as can be read.
fn read(address: usize, count: usize) -> Vec<usize> {
    memory::up_to(address as u64, count).into_iter().map(|word| word as usize).collect()
}
