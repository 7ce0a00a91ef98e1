//! Which launches must wait for which, so that a graph can run the others side by side.

use std::ops::Range;

use crate::compute::backend::gpu::{Argument, Buffer, Launch};
use crate::compute::plan::Place;

#[derive(Clone, Copy, PartialEq)]
enum Memory {
    Block(usize),
    Stored(usize),
    Counts,
}

/// Some words that a launch reads, or may write.
struct Access {
    memory: Memory,
    words: Range<usize>,
    writes: bool,
}

impl Access {
    fn all_of(launch: &Launch) -> Vec<Self> {
        let access = |&(_, argument): &(_, Argument)| match argument {
            Argument::Buffer(Some(buffer @ Buffer { place, start, words })) => {
                let (memory, start) = match place {
                    Place::Block { block, offset } => (Memory::Block(block), offset + start),
                    Place::Stored(index) => (Memory::Stored(index), start),
                };
                let writes = launch.writes.iter().any(|it| it.place == buffer.place);
                Some(Self { memory, words: start..start + words, writes })
            }
            Argument::Count(slot) => {
                let writes = launch.counted.contains(&slot);
                Some(Self { memory: Memory::Counts, words: slot..slot + 1, writes })
            }
            _ => None,
        };
        launch.arguments.iter().filter_map(access).collect()
    }

    fn conflicts_with(&self, other: &Self) -> bool {
        (self.writes || other.writes)
            && self.memory == other.memory
            && self.words.start < other.words.end
            && other.words.start < self.words.end
    }
}

/// For each launch, the fewest earlier ones that it must wait for to see what it would in order.
pub(super) fn predecessors(launches: &[Launch]) -> Vec<Vec<usize>> {
    waits(&launches.iter().map(Access::all_of).collect::<Vec<_>>())
}

fn waits(accesses: &[Vec<Access>]) -> Vec<Vec<usize>> {
    let mut all: Vec<Vec<usize>> = Vec::with_capacity(accesses.len());
    for (place, own) in accesses.iter().enumerate() {
        let (mut awaited, mut direct) = (vec![false; place], Vec::new());
        for earlier in (0..place).rev() {
            let conflicts = |it: &Access| own.iter().any(|own| own.conflicts_with(it));
            if !awaited[earlier] && accesses[earlier].iter().any(conflicts) {
                direct.push(earlier);
                awaited[earlier] = true;
            }
            if awaited[earlier] {
                all[earlier].iter().for_each(|&it| awaited[it] = true);
            }
        }
        all.push(direct);
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_launch_waits_only_where_one_side_writes_the_same_words() {
        let touch = |words, writes| Access { memory: Memory::Block(1), words, writes };
        let launches = [
            vec![touch(0..4, true)],
            vec![touch(0..4, false), touch(4..8, true)],
            vec![touch(0..4, false), touch(8..12, true)],
            // It reuses part of what the last two read, and so comes after the first as well.
            vec![touch(2..3, true)],
            vec![touch(7..9, false), Access { memory: Memory::Block(2), ..touch(0..4, true) }],
            vec![touch(12..16, true)],
        ];
        let expected: [&[usize]; 6] = [&[], &[0], &[0], &[2, 1], &[2, 1], &[]];
        assert_eq!(waits(&launches), expected);
    }
}
