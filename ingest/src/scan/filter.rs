//! Finds any of thousands of phrases, in either letter case, by looking at every third position.
//!
//! Each phrase enters three consecutive 4-byte grams in a table. Wherever the phrase stands, one of
//! them starts at a position that the search visits.

use std::convert::Infallible;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use itertools::Itertools;

const GRAM: usize = 4;
const STRIDE: usize = 3;
pub(crate) const MIN_PHRASE: usize = GRAM + STRIDE - 1;
pub(crate) const MAX_PHRASE: usize = 128;

/// Bytes tested between two branches.
const BLOCK: usize = 8 * STRIDE;
/// Bytes folded at a time.
const PIECE: usize = 60 * BLOCK;
/// In a flood the next phrase is in the next line or two, so a search starts with fewer.
const FIRST_PIECE: usize = 6 * BLOCK;
const TABLE_BITS: u32 = 17;
const BUCKET_BITS: u32 = 14;
/// How much more a gram in the log counts against an anchor than one in a phrase.
const SAMPLE_WEIGHT: u16 = 32;

#[derive(Debug)]
struct Phrase {
    /// In lower case.
    text: Box<[u8]>,
    rules: Vec<usize>,
}

#[derive(Debug, Clone, Copy)]
struct Anchor {
    gram: u32,
    phrase: u32,
    /// Of the gram within the phrase.
    offset: u8,
    /// The phrase's first bytes, which turn away most places without a look at the phrase itself.
    head: [u8; MIN_PHRASE],
}

#[derive(Debug)]
pub(crate) struct Filter {
    phrases: Arc<[Phrase]>,
    /// 1 at the slot of each anchor's gram.
    table: Box<[u8; 1 << TABLE_BITS]>,
    /// Sorted by bucket.
    anchors: Vec<Anchor>,
    bucket_starts: Vec<u32>,
}

/// Makes all digits alike, so that a log's numbers are a few grams that tuning can avoid. Setting bit 5 folds
/// letter case. It also confuses some punctuation, which the full comparison settles. Each of the three
/// operations is one vector instruction.
#[inline]
fn fold(byte: u8) -> u8 {
    (byte | 0x20).wrapping_sub(b'0').saturating_sub(9)
}

fn folded<'t>(text: impl IntoIterator<Item = &'t u8>) -> Vec<u8> {
    text.into_iter().copied().map(fold).collect()
}

#[inline]
fn gram(folded: &[u8]) -> u32 {
    folded.first_chunk().map_or(0, |&bytes| u32::from_le_bytes(bytes))
}

#[inline]
fn slot(gram: u32) -> usize {
    (gram.wrapping_mul(0x9E37_79B1) >> (u32::BITS - TABLE_BITS)) as usize
}

/// Setting bit 5 folds letter case, and leaves digits as they are.
#[inline]
fn head(text: &[u8]) -> Option<[u8; MIN_PHRASE]> {
    let mut word = [0; 8];
    word[..MIN_PHRASE].copy_from_slice(text.first_chunk::<MIN_PHRASE>()?);
    (u64::from_le_bytes(word) | u64::from_le_bytes([0x20; 8])).to_le_bytes().first_chunk().copied()
}

fn bucket(gram: u32) -> usize {
    slot(gram) >> (TABLE_BITS - BUCKET_BITS)
}

impl Filter {
    /// Takes each phrase with the index of its rule.
    pub fn new<'p>(phrases: impl Iterator<Item = (&'p [u8], usize)>) -> Self {
        let sorted =
            phrases.map(|(text, rule)| (text.to_ascii_lowercase(), rule)).sorted_unstable().collect_vec();
        let phrase = |alike: &[(Vec<u8>, usize)]| Phrase {
            text: alike[0].0.as_slice().into(),
            rules: alike.iter().map(|&(_, rule)| rule).collect(),
        };
        Self::anchored(sorted.chunk_by(|a, b| a.0 == b.0).map(phrase).collect(), &[])
    }

    /// A filter for the same phrases, which is faster on text like `sample`.
    pub fn tuned(&self, sample: &[u8]) -> Self {
        Self::anchored(self.phrases.clone(), sample)
    }

    fn anchored(phrases: Arc<[Phrase]>, sample: &[u8]) -> Self {
        // The phrases stand for what a log prints once it fails, however healthy the sample is.
        let own = folded(phrases.iter().flat_map(|phrase| &phrase.text));
        // No larger than the text needs: touching fresh memory is much of the start-up time.
        let spare_bits = TABLE_BITS.saturating_sub((own.len() + sample.len()).next_power_of_two().ilog2());
        let mut seen = vec![0u16; 1 << (TABLE_BITS - spare_bits)];
        for (text, weight) in [(own, 1), (folded(sample), SAMPLE_WEIGHT)] {
            for bytes in text.windows(GRAM) {
                let count = &mut seen[slot(gram(bytes)) >> spare_bits];
                *count = count.saturating_add(weight);
            }
        }
        let mut table = Box::new([0; 1 << TABLE_BITS]);
        let mut anchors = Vec::with_capacity(phrases.len() * STRIDE);
        for (phrase, Phrase { text, .. }) in (0..).zip(phrases.iter()) {
            let (head, text) = (head(text).unwrap_or_default(), folded(text));
            // Any offset will do for each remainder by the stride, so each takes its rarest.
            for remainder in 0..STRIDE {
                let offsets = (remainder..=text.len() - GRAM).step_by(STRIDE);
                let rarest = offsets
                    .map(|offset| Anchor { gram: gram(&text[offset..]), phrase, offset: offset as u8, head })
                    .min_by_key(|anchor| {
                        (seen[slot(anchor.gram) >> spare_bits], 1 - table[slot(anchor.gram)])
                    });
                anchors.extend(rarest.inspect(|anchor| table[slot(anchor.gram)] = 1));
            }
        }
        anchors.sort_unstable_by_key(|anchor| bucket(anchor.gram));
        let mut bucket_starts = vec![0; (1 << BUCKET_BITS) + 1];
        anchors.iter().for_each(|anchor| bucket_starts[bucket(anchor.gram) + 1] += 1);
        (1..bucket_starts.len()).for_each(|bucket| bucket_starts[bucket] += bucket_starts[bucket - 1]);
        Self { phrases, table, anchors, bucket_starts }
    }

    /// A position inside the first phrase of `text` that is anchored at one of `positions`. A search that
    /// finds none goes on from [`resume`](Self::resume).
    pub fn find(&self, text: &[u8], positions: Range<usize>) -> Option<usize> {
        self.phrases_in(text, positions, |position, _| ControlFlow::Break(position)).break_value()
    }

    /// Shows `visit` each phrase that is anchored at one of `positions`, until it has had enough.
    fn phrases_in<T>(
        &self,
        text: &[u8],
        positions: Range<usize>,
        mut visit: impl FnMut(usize, &Phrase) -> ControlFlow<T>,
    ) -> ControlFlow<T> {
        let end = positions.end.min(text.len().saturating_sub(GRAM - 1));
        let mut piece = [0; PIECE + BLOCK];
        let (mut start, mut most) = (positions.start, FIRST_PIECE);
        while start < end {
            let length = most.min(end - start);
            piece
                .iter_mut()
                .zip(&text[start..start + length + GRAM - 1])
                .for_each(|(to, &byte)| *to = fold(byte));
            let mut blocks = self.marked_blocks(&piece, length);
            while blocks != 0 {
                let block = blocks.trailing_zeros() as usize * BLOCK;
                blocks &= blocks - 1;
                let mark = |offset| u32::from(self.table[slot(gram(&piece[block + offset..]))]) << offset;
                let mut marks = (0..BLOCK).step_by(STRIDE).fold(0, |marks, offset| marks | mark(offset));
                while let at = block + marks.trailing_zeros() as usize
                    && marks != 0
                    && at < length
                {
                    let mut found = self.phrases_at(text, start + at, gram(&piece[at..]));
                    found.try_for_each(|phrase| visit(start + at, phrase))?;
                    marks &= marks - 1;
                }
            }
            (start, most) = (start + length, PIECE);
        }
        ControlFlow::Continue(())
    }

    /// A bit for each block within `length` that holds an anchor's gram, or one like it. Much of a scan's time
    /// is spent here, so it has no branch but the loop's, and the compiler unrolls the inner one.
    #[inline(never)]
    fn marked_blocks(&self, piece: &[u8; PIECE + BLOCK], length: usize) -> u64 {
        let (mut blocks, mut index) = (0, length.min(PIECE).div_ceil(BLOCK));
        while index > 0 {
            index -= 1;
            let block = &piece[index * BLOCK..][..BLOCK + GRAM];
            let (mut marks, mut offset) = (0, 0);
            while offset < BLOCK {
                marks |= self.table[slot(gram(&block[offset..]))];
                offset += STRIDE;
            }
            blocks = blocks * 2 + u64::from(marks);
        }
        blocks
    }

    /// Where to go on after a fruitless search of `positions`, so as to keep in step.
    pub fn resume(positions: Range<usize>) -> usize {
        positions.start + positions.len().next_multiple_of(STRIDE)
    }

    /// The indexes of the rules that have a phrase in `line`, in order.
    pub fn rules_in(&self, line: &[u8]) -> Vec<usize> {
        let mut rules = Vec::with_capacity(32);
        let ControlFlow::Continue(()) = self.phrases_in::<Infallible>(line, 0..line.len(), |_, phrase| {
            rules.extend(&phrase.rules);
            ControlFlow::Continue(())
        });
        rules.sort_unstable();
        rules.dedup();
        rules
    }

    fn phrases_at(&self, text: &[u8], position: usize, gram: u32) -> impl Iterator<Item = &Phrase> {
        let [start, end] = [0, 1].map(|next| self.bucket_starts[bucket(gram) + next] as usize);
        self.anchors[start..end].iter().filter(move |anchor| anchor.gram == gram).filter_map(move |anchor| {
            let rest = &text[position.checked_sub(anchor.offset.into())?..];
            if head(rest)? != anchor.head {
                return None;
            }
            let phrase = &self.phrases[anchor.phrase as usize];
            rest.get(..phrase.text.len())?.eq_ignore_ascii_case(&phrase.text).then_some(phrase)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_phrase_is_found_at_every_position_and_in_either_case_however_it_is_tuned() {
        let plain = Filter::new([(&b"Killed"[..], 0), (b"double free or corruption", 1)].into_iter());
        for filter in [plain.tuned(b"double free double free killer"), plain] {
            for (before, after) in [30, FIRST_PIECE, FIRST_PIECE + PIECE]
                .into_iter()
                .flat_map(|edge| edge - 30..edge + 5)
                .cartesian_product(0..30)
            {
                let line = |phrase| format!("{}{phrase}{}", "k".repeat(before), "d".repeat(after));
                assert_eq!(filter.rules_in(line("KILLED").as_bytes()), [0]);
                assert_eq!(filter.rules_in(line("double free or corruption").as_bytes()), [1]);
                assert!(filter.rules_in(line("double free or corruptio").as_bytes()).is_empty());
            }
        }
    }

    #[test]
    fn digits_are_told_apart() {
        let filter = Filter::new([(&b"signal 11"[..], 0)].into_iter());
        assert_eq!(filter.rules_in(b"got signal 11"), [0]);
        assert!(filter.rules_in(b"got signal 15").is_empty());
    }
}
