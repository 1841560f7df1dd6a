//! A bit for each slot of one task's stretch.

/// The slots of a stretch. Their numbers within it fit 16 bits.
pub(super) const STRETCH: usize = 2048;

/// The places of each byte's set bits, lowest first.
static SET_BITS: [[u16; 8]; 256] = {
    let (mut table, mut entry) = ([[0; 8]; 256], 0usize);
    while entry < 256 * 8 {
        let (byte, bit) = (entry / 8, entry % 8);
        if byte >> bit & 1 == 1 {
            table[byte][(byte & ((1 << bit) - 1)).count_ones() as usize] = bit as u16;
        }
        entry += 1;
    }
    table
};

pub(super) struct Marks([u8; STRETCH / 8]);

impl Marks {
    #[inline(always)]
    pub fn new(marked: &[bool; STRETCH]) -> Self {
        let mut bytes = [0; _];
        for (byte, eight) in bytes.iter_mut().zip(marked.as_chunks::<8>().0) {
            // The product gathers the low bit of each of eight bytes in its top byte.
            let spread = u64::from_le_bytes(eight.map(u8::from));
            *byte = (spread.wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
        }
        Self(bytes)
    }

    /// How many of the first `slots` are marked.
    #[inline(always)]
    pub fn count(&self, slots: usize) -> usize {
        let words = self.0.as_chunks::<8>().0.iter().map(|&bytes| u64::from_le_bytes(bytes));
        let last = words.clone().nth(slots / 64).map(|word| word & ((1 << (slots % 64)) - 1));
        words.take(slots / 64).chain(last).map(|word| word.count_ones() as usize).sum()
    }

    /// The marked slots, in order.
    #[inline(always)]
    pub fn places<'a>(&self, room: &'a mut [u16; STRETCH]) -> &'a [u16] {
        let mut count = 0;
        for (&byte, first) in self.0.iter().zip((0..).step_by(8)) {
            let places = SET_BITS[usize::from(byte)].map(|place| first + place);
            room[count..count + 8].copy_from_slice(&places);
            count += byte.count_ones() as usize;
        }
        &room[..count]
    }
}
