//! Where a sort's entries come from, and where they go.

use cubecl::prelude::*;

use crate::launch::{TensorHandle, buffer};

/// A key and its value, moved in one access.
pub(crate) type Entry = Vector<u32, Const<2>>;

#[cube]
pub(crate) fn entry(key: u32, value: u32) -> Entry {
    let mut entry = Entry::new(key);
    entry.insert(1usize, value);
    entry
}

/// Entries that are made as they are read.
#[cube]
pub(crate) trait Source: LaunchArg + Sized + Send + Sync {
    fn entry(&self, row: usize, position: usize) -> Entry;
}

/// What takes the sorted entries. Neighbouring units mostly give it neighbouring ranks.
#[cube]
pub(crate) trait Sink: LaunchArg + Sized + Send + Sync {
    fn write(&mut self, row: usize, rank: usize, sorted: Entry);
}

/// Dense rows of entries.
#[derive(CubeType, CubeLaunch)]
pub(crate) struct Pairs {
    entries: Box<[Entry]>,
    row_len: usize,
}

impl Pairs {
    pub fn arg(entries: &TensorHandle, row_len: usize) -> PairsLaunch {
        PairsLaunch::new(buffer(entries), row_len)
    }
}

#[cube]
impl Source for Pairs {
    fn entry(&self, row: usize, position: usize) -> Entry {
        self.entries[row * self.row_len + position]
    }
}

#[cube]
impl Sink for Pairs {
    fn write(&mut self, row: usize, rank: usize, sorted: Entry) {
        let place = row * self.row_len + rank;
        self.entries[place] = sorted;
    }
}

/// One row of keys, whose values are their positions.
#[derive(CubeType, CubeLaunch)]
pub(super) struct BareKeys {
    keys: Box<[u32]>,
    stride: usize,
    largest: u32,
}

impl BareKeys {
    pub fn arg(keys: &TensorHandle, largest: u32) -> BareKeysLaunch {
        BareKeysLaunch::new(buffer(keys), keys.strides()[0], largest)
    }
}

#[cube]
impl Source for BareKeys {
    fn entry(&self, _row: usize, position: usize) -> Entry {
        let key = self.keys[position * self.stride].min(self.largest);
        entry(key, position as u32)
    }
}
