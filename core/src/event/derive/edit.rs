//! Makes the values that a backend asks for, in the thread's own space, and puts them in place of an event's.

use crate::event::context::EventContext;
use crate::event::copies::{self, Item};
use crate::event::handles::{self, is_collection, is_the_core_s};
use crate::event::patches::Patch;
use crate::event::source::Source;
use crate::event::values::AnyValues;
use std::ptr;
use tracetap_abi::{Kind, Reader, Value};

/// The words that one event may take. They are reserved at once, so nothing in them ever moves.
const MADE_WORDS: usize = 16 << 10;

impl<'a, S: Source> EventContext<'a, S> {
    /// The list of words, if it has room for so many more.
    fn room_for(&mut self, words: usize) -> Option<&mut Vec<u64>> {
        if !self.tracer().stages[usize::from(self.stage)].derives.edits {
            self.tracer().fail(self.stage.into(), "it used tracetap.edit, which it had not opened");
        }
        let made = &mut self.buffers().1.made;
        let fits =
            made.len() + words <= MADE_WORDS && made.try_reserve_exact(MADE_WORDS - made.len()).is_ok();
        (self.needs_reset, self.lacked_room) = (true, self.lacked_room || !fits);
        fits.then(|| &mut self.buffers().1.made)
    }

    fn make_item(&mut self, words: usize, write: impl FnOnce(&mut Vec<u64>)) -> Option<Value<'a>> {
        let made = self.room_for(words)?;
        let start = made.len();
        write(made);
        // SAFETY: an item has just been written there, and stays until the event is over.
        Some(unsafe { Item::at(made.as_ptr().add(start)) }.lend())
    }

    /// The value, with a plain text copied.
    fn lasting(&mut self, value: Value<'a>) -> Option<Value<'a>> {
        match value.as_plain_bytes() {
            Some(_) => self.make_item(copies::size_of_stored(value), |made| copies::store(made, value)),
            None => Some(value),
        }
    }

    fn make_patch(&mut self, patch: Patch<'a>) -> Option<&'a Patch<'a>> {
        let words = size_of::<Patch>() / 8;
        let made = self.room_for(words)?;
        let start = made.len();
        made.resize(start + words, 0);
        // SAFETY: the words are new, aligned and enough, and stay until the event is over. A patch has no padding.
        unsafe {
            let place = made.as_mut_ptr().add(start).cast::<Patch>();
            place.write(patch);
            place.as_ref()
        }
    }

    /// The event's edits are patches too, with its arguments and fields as their elements.
    pub fn replace(&mut self, index: u32, value: Value<'a>) -> Option<()> {
        let is_arguments = self.probe.shape.call_arguments == Some(index as usize)
            && is_the_core_s(value)
            && is_collection(value);
        let value =
            self.lasting(if is_arguments { handles::flagged(value, handles::ARGUMENTS) } else { value })?;
        self.edits = Some(self.make_patch(Patch::after(self.edits, Value::NONE).with(index, value))?);
        Some(())
    }

    pub fn with_element(&mut self, whole: Value<'a>, index: u32, part: Value<'a>) -> Option<Value<'a>> {
        let part = (is_collection(whole) || whole.kind() == Kind::Other && index == 0)
            .then(|| self.lasting(part))??;
        Some(self.make_patch(Patch::on(whole).with(index, part))?.lend(whole))
    }

    pub fn cut(&mut self, whole: Value<'a>, count: u32) -> Option<Value<'a>> {
        let unit = is_collection(whole).then(|| handles::marks_of(whole.kind()))?;
        let kept = count as usize / unit;
        if AnyValues(self.source).length(whole, kept + 1) <= kept {
            return Some(whole);
        }
        Some(self.make_patch(Patch::on(whole).cut((kept * unit) as u32))?.lend(whole))
    }

    pub fn build(&mut self, kind: u8, elements: &[Value<'a>]) -> Option<Value<'a>> {
        let kind = [Kind::List, Kind::Tuple, Kind::Map].into_iter().find(|known| *known as u8 == kind)?;
        let elements = &elements[..elements.len() - elements.len() % handles::marks_of(kind)];
        self.make_item(copies::size_of_collection(elements), |made| {
            copies::store_collection(made, kind, elements)
        })
    }

    /// A stage has looked up a member of an object. Returns what the stages before it let it have.
    #[cold]
    pub fn filter_member(&mut self, name: Value<'a>, mut found: Value<'a>) -> Value<'a> {
        let asker = self.stage;
        for stage in &self.tracer().stages[..asker.into()] {
            if let Some(filter) = stage.derives.member_filter.filter(|_| found.kind() != Kind::None) {
                self.stage = stage.index;
                // SAFETY: the instance is this backend's, and what it returns lasts as long as the event.
                found = unsafe {
                    Value::from_raw(filter(
                        stage.instance,
                        ptr::from_mut(self).cast(),
                        name.raw(),
                        found.raw(),
                    ))
                };
                found = self.lasting(found).unwrap_or_default();
            }
        }
        self.stage = asker;
        if std::mem::take(&mut self.lacked_room) {
            self.tally().lose(crate::model::summary::Loss::Edit, 1);
        }
        found
    }
}
