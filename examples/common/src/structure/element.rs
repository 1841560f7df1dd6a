//! Element symbols, looked up by spelling or number, or inferred from a PDB atom name.

/// The symbol of a site that is no element, such as the charge site of four-point water.
const NO_ELEMENT: &str = "X";

#[rustfmt::skip]
const SYMBOLS: [&str; 119] = [
    NO_ELEMENT,
    "H", "He",
    "Li", "Be", "B", "C", "N", "O", "F", "Ne",
    "Na", "Mg", "Al", "Si", "P", "S", "Cl", "Ar",
    "K", "Ca", "Sc", "Ti", "V", "Cr", "Mn", "Fe", "Co", "Ni", "Cu", "Zn",
    "Ga", "Ge", "As", "Se", "Br", "Kr",
    "Rb", "Sr", "Y", "Zr", "Nb", "Mo", "Tc", "Ru", "Rh", "Pd", "Ag", "Cd",
    "In", "Sn", "Sb", "Te", "I", "Xe",
    "Cs", "Ba", "La", "Ce", "Pr", "Nd", "Pm", "Sm", "Eu", "Gd", "Tb", "Dy", "Ho", "Er", "Tm", "Yb",
    "Lu", "Hf", "Ta", "W", "Re", "Os", "Ir", "Pt", "Au", "Hg", "Tl", "Pb", "Bi", "Po", "At", "Rn",
    "Fr", "Ra", "Ac", "Th", "Pa", "U", "Np", "Pu", "Am", "Cm", "Bk", "Cf", "Es", "Fm", "Md", "No",
    "Lr", "Rf", "Db", "Sg", "Bh", "Hs", "Mt", "Ds", "Rg", "Cn", "Nh", "Fl", "Mc", "Lv", "Ts", "Og",
];

const CHARMM_IONS: [(&str, &str); 6] =
    [("LIT", "Li"), ("SOD", "Na"), ("POT", "K"), ("CES", "Cs"), ("CAL", "Ca"), ("CLA", "Cl")];

/// The usual spelling of a symbol given in any case.
pub fn from_symbol(symbol: &str) -> Option<&'static str> {
    SYMBOLS.into_iter().find(|known| known.eq_ignore_ascii_case(symbol))
}

pub fn from_atomic_number(number: usize) -> Option<&'static str> {
    SYMBOLS.get(number).copied()
}

/// The element in a PDB atom's own column, where hydrogen's isotopes have letters of their own.
pub fn from_pdb_symbol(symbol: &str) -> Option<&'static str> {
    from_symbol(if matches!(symbol, "D" | "d" | "T" | "t") { "H" } else { symbol })
}

/// Infers the element of a PDB atom that states none, from its untrimmed four-column name.
///
/// The format tells calcium (`CA  `) from an alpha carbon (` CA `) by alignment, but simulation
/// programs align names freely. So alignment is trusted only in `HETATM` records.
pub fn from_pdb_name(name: &str, residue: &str, is_hetero: bool) -> &'static str {
    let letters = first_letters(name);
    if letters == first_letters(residue) {
        let charmm_ion = CHARMM_IONS.into_iter().find(|&(ion, _)| ion == letters);
        if let Some(ion) = charmm_ion.map(|(_, symbol)| symbol).or_else(|| from_symbol(&letters)) {
            return ion;
        }
    }
    // Deuterium is named as hydrogen is, by a Greek letter or as water's. DCA is a Drude particle.
    if matches!(
        letters.as_bytes(),
        [b'D'] | [b'D', b'A' | b'B' | b'G' | b'D' | b'E' | b'Z' | b'H' | b'W']
    ) {
        return "H";
    }
    // A name that fills all four columns, such as HG11, has no alignment to go by.
    let aligned_as_two_letters = is_hetero && name.starts_with(&letters) && name.ends_with(' ');
    let looks_organic =
        letters.starts_with(['H', 'C', 'N', 'O', 'P', 'S']) && !letters.starts_with("CL");
    let prefix = |length| letters.get(..length).and_then(from_symbol);
    prefix(2)
        .filter(|_| aligned_as_two_letters || !looks_organic)
        .or_else(|| prefix(1))
        .unwrap_or(NO_ELEMENT)
}

/// The first run of letters, in upper case: `HB` for `1HB2`.
fn first_letters(name: &str) -> String {
    name.chars()
        .skip_while(|character| !character.is_ascii_alphabetic())
        .take_while(char::is_ascii_alphabetic)
        .map(|letter| letter.to_ascii_uppercase())
        .collect()
}
