//! Seeded property tests: random walks through random graphs, and damaged copies of their files.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::counters::{Values, tag_of_index};
use super::framing::{FUNCTION_TAG, Header, Version, Writer};
use super::*;
use crate::format::bytes::Endian;

const EXIT: u32 = 1;
const VERSIONS: [&[u8; 4]; 7] = [b"408*", b"A75*", b"A85*", b"A95*", b"B05*", b"B14*", b"B22*"];

/// One function, and how often some calls of it took each arc. Its inner blocks are all on one line.
#[derive(Debug)]
struct Walked {
    header: Header,
    blocks: u32,
    /// From, to and whether it is on the spanning tree.
    arcs: Vec<(u32, u32, bool)>,
    taken: Vec<i64>,
    calls: i64,
}

/// The tree is a chain from the entry through all inner blocks, and each call leaves it by jumps.
fn walked() -> impl Strategy<Value = Walked> {
    let layout = (select(&VERSIONS[..]), select(&[Endian::Little, Endian::Big][..]));
    let jumps = vec((any::<Index>(), any::<Index>()), 0..12);
    (layout, 3..10_u32, jumps, vec(vec(any::<Index>(), 0..30), 0..4)).prop_map(
        |((version, endian), blocks, jumps, calls)| {
            let inner = |index: Index| 2 + index.index(blocks as usize - 2) as u32;
            let mut arcs = vec![(0, 2, true), (blocks - 1, EXIT, false)];
            arcs.extend((2..blocks - 1).map(|block| (block, block + 1, true)));
            arcs.extend(jumps.into_iter().map(|(from, to)| (inner(from), inner(to), false)));
            let mut taken = vec![0; arcs.len()];
            for choices in &calls {
                let (mut block, mut choices) = (0, choices.iter());
                while block != EXIT {
                    let ways: Vec<usize> = (0..arcs.len()).filter(|&index| arcs[index].0 == block).collect();
                    let way = choices.next().map_or(ways[0], |choice| *choice.get(&ways));
                    taken[way] += 1;
                    block = arcs[way].1;
                }
            }
            let version = Version::new(u32::from_be_bytes(*version)).unwrap();
            Walked {
                header: Header { endian, version, stamp: 5, checksum: 0 },
                blocks,
                arcs,
                taken,
                calls: calls.len() as i64,
            }
        },
    )
}

impl Walked {
    fn gcno(&self) -> Vec<u8> {
        let major = self.header.version.major;
        let string = |writer: &mut Writer, text: &[u8; 4]| {
            writer.words([if major >= 12 { 4 } else { 1 }]);
            writer.raw(text);
        };
        let mut writer = Writer::new(self.header, b"gcno");
        if major >= 9 {
            string(&mut writer, b"/in\0");
        }
        writer.words((major >= 8).then_some(1));
        writer.record(FUNCTION_TAG, |writer| {
            writer.words([1, 2, 3]);
            string(writer, b"run\0");
            writer.words((major >= 8).then_some(0));
            string(writer, b"a.c\0");
            writer.words([9, 1, 11, 1]);
        });
        let blocks = if major >= 8 { vec![self.blocks] } else { vec![0; self.blocks as usize] };
        writer.record(0x0141_0000, |writer| writer.words(blocks));
        for &(from, to, on_tree) in &self.arcs {
            writer.record(0x0143_0000, |writer| writer.words([from, to, on_tree.into()]));
        }
        for block in 2..self.blocks {
            writer.record(0x0145_0000, |writer| writer.words([block, 10, 0, 0]));
        }
        writer.finish()
    }

    fn gcda(&self) -> Vec<u8> {
        let mut writer = Writer::new(self.header, b"gcda");
        let summary = if self.header.version.major >= 9 { vec![1, 9] } else { [vec![7, 1, 1], vec![0; 14]].concat() };
        writer.record(0xa300_0000, |writer| writer.words(summary));
        writer.record(FUNCTION_TAG, |writer| writer.words([1, 2, 3]));
        let measured: Vec<i64> =
            self.arcs.iter().zip(&self.taken).filter(|(arc, _)| !arc.2).map(|(_, count)| *count).collect();
        writer.record(tag_of_index(0), |writer| writer.counters(&measured));
        // 36 counters are whole sites of every kind, and nine lists of one pair.
        (1..=10).for_each(|kind| writer.record(tag_of_index(kind), |writer| writer.counters(&[3, 1, 8, 2].repeat(9))));
        writer.words([0]);
        writer.finish()
    }
}

fn damage() -> impl Strategy<Value = (Vec<(Index, u32)>, Option<Index>)> {
    let extreme = select(&[0x7fff_ffff, 0x8000_0000, 0xffff_ff7f, 0xffff_fff8, u32::MAX][..]);
    let word = prop_oneof![any::<u32>(), 0..12_u32, (0..12_u32).prop_map(u32::swap_bytes), extreme];
    (vec((any::<Index>(), word), 0..4), proptest::option::weighted(0.1, any::<Index>()))
}

fn damaged(mut bytes: Vec<u8>, (words, cut): (Vec<(Index, u32)>, Option<Index>)) -> Vec<u8> {
    for (at, word) in words {
        let at = 4 * at.index(bytes.len() / 4);
        bytes[at..at + 4].copy_from_slice(&word.to_le_bytes());
    }
    bytes.truncate(cut.map_or(bytes.len(), |cut| cut.index(bytes.len())));
    bytes
}

fn merged(parts: [(Counts, i64); 2]) -> Result<Counts> {
    let mut sum = merge(&parts.map(|(counts, weight)| Weighted { origin: "", counts, weight }), &|_| String::new())?;
    rebuild_histograms(&mut [&mut sum])?;
    Ok(sum)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn solving_a_merge_gives_the_weighted_walks(walked in walked(), a in 0..5_i64, b in 0..5_i64) {
        let (gcno, counts) = (walked.gcno(), Counts::parse(&walked.gcda()).unwrap());
        prop_assert_eq!(counts.to_bytes(), walked.gcda());
        let sum = merged([(counts.clone(), a), (counts, b)]).unwrap();
        let flows = solve(&Graph::parse(&gcno).unwrap(), Some(&Counts::parse(&sum.to_bytes()).unwrap())).unwrap();
        prop_assert_eq!(&flows[0].arcs, &walked.taken.iter().map(|count| count * (a + b)).collect::<Vec<_>>());
        prop_assert_eq!(flows[0].calls, walked.calls * (a + b));
    }

    #[test]
    fn damage_never_panics(walked in walked(), to_gcno in damage(), to_gcda in damage(), weight in select(&[1, 3, i64::MAX][..])) {
        let (gcno, gcda) = (damaged(walked.gcno(), to_gcno), damaged(walked.gcda(), to_gcda));
        let (sound, counts) = (Counts::parse(&walked.gcda()).unwrap(), Counts::parse(&gcda).ok());
        if let Some(counts) = &counts {
            prop_assert_eq!(&Counts::parse(&counts.to_bytes()).unwrap().functions, &counts.functions);
            for (kind, values) in counts.functions().flat_map(|function| counts.counters(function)) {
                prop_assert!(kind.observations(values).len() <= values.len());
            }
            merged([(counts.clone(), weight), (sound.clone(), 1)]).ok();
        }
        if let Ok(graph) = Graph::parse(&gcno) {
            prop_assert!(graph.functions.iter().map(|function| function.block_lines().len()).sum::<usize>() <= gcno.len());
            solve(&graph, Some(&counts.unwrap_or(sound))).and_then(|flows| count_lines(&graph, &flows)).ok();
        }
    }
}

#[test]
fn a_billion_stated_zeros_take_no_memory() {
    let version = Version::new(u32::from_be_bytes(*b"B14*")).unwrap();
    let mut writer = Writer::new(Header { endian: Endian::Little, version, stamp: 0, checksum: 0 }, b"gcda");
    writer.record(FUNCTION_TAG, |writer| writer.words([1, 2, 3]));
    writer.zero_record(tag_of_index(0), 1_000_000_000);
    writer.words([0]);
    let counts = Counts::parse(&writer.finish()).unwrap();
    let sum = merged([(counts.clone(), 2), (counts, 3)]).unwrap();
    assert_eq!(sum.functions().next().unwrap().arcs(), &Values::Zeros(1_000_000_000));
}
