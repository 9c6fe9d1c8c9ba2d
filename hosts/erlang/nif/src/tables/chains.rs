//! A hash table that only grows, which the event path reads and adds to with no lock.

use std::sync::OnceLock;
use tracetap_host::scatter;

const BUCKET_BITS: u32 = 14;

struct Node<T: 'static> {
    item: T,
    next: Link<T>,
}

type Link<T> = OnceLock<&'static Node<T>>;

pub struct Chains<T: 'static>([Link<T>; 1 << BUCKET_BITS]);

impl<T> Chains<T> {
    pub const fn new() -> Self {
        Self([const { Link::new() }; 1 << BUCKET_BITS])
    }

    #[inline]
    fn bucket(&self, hash: u64) -> &Link<T> {
        &self.0[(scatter(hash) >> (64 - BUCKET_BITS)) as usize]
    }

    #[inline]
    fn chain(link: &Link<T>) -> impl Iterator<Item = &'static T> + use<T> {
        std::iter::successors(link.get().copied(), |node| node.next.get().copied()).map(|node| &node.item)
    }

    #[inline]
    pub fn find(&self, hash: u64, is_it: impl Fn(&T) -> bool) -> Option<&'static T> {
        Self::chain(self.bucket(hash)).find(|item| is_it(item))
    }

    /// If two threads add the same item at once, both get the first's.
    #[inline]
    pub fn find_or_add(&self, hash: u64, is_it: impl Fn(&T) -> bool, make: impl FnOnce() -> T) -> &'static T {
        self.find(hash, &is_it).unwrap_or_else(|| self.add(hash, is_it, make()))
    }

    #[cold]
    fn add(&self, hash: u64, is_it: impl Fn(&T) -> bool, item: T) -> &'static T {
        let (mut link, new) = (self.bucket(hash), &*Box::leak(Box::new(Node { item, next: Link::new() })));
        loop {
            let node = link.get_or_init(|| new);
            if is_it(&node.item) {
                return &node.item;
            }
            link = &node.next;
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &'static T> {
        self.0.iter().flat_map(Self::chain)
    }
}
