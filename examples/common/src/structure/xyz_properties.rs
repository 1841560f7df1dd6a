//! The columns of an XYZ atom line, as `Properties=name:type:width:...` declares them.

use super::{element, lines};

/// Where each quantity starts in an atom line.
pub struct Properties {
    species: Species,
    position: usize,
    force: Option<usize>,
    width: usize,
    /// Whether the comment line names the columns.
    pub is_declared: bool,
}

enum Species {
    Symbol(usize),
    AtomicNumber(usize),
}

pub struct Atom {
    pub symbol: String,
    pub position: [f64; 3],
    pub force: Option<[f64; 3]>,
}

/// Plain XYZ: a symbol and a position.
impl Default for Properties {
    fn default() -> Self {
        Self { species: Species::Symbol(0), position: 1, force: None, width: 4, is_declared: false }
    }
}

impl Properties {
    pub fn parse(declaration: &str) -> Result<Self, String> {
        let parts: Vec<&str> = declaration.split(':').map(str::trim).collect();
        let (entries, []) = parts.as_chunks() else {
            let got = lines::quote(declaration);
            return Err(format!("expected name:type:width triples for Properties, got {got}"));
        };

        let (mut symbol, mut atomic_number, mut position, mut force) = (None, None, None, None);
        let mut next_column = 0;
        for &[name, _type, width] in entries {
            let width = width.parse::<u16>().map(usize::from).map_err(|_| {
                format!("expected a column count for {name} in Properties, got {width:?}")
            })?;
            let column = next_column;
            next_column += width;
            let (slot, expected_width) = match name.to_ascii_lowercase().as_str() {
                "species" | "symbols" => (&mut symbol, 1),
                "z" | "numbers" => (&mut atomic_number, 1),
                "pos" | "positions" => (&mut position, 3),
                "forces" | "force" => (&mut force, 3),
                _ => continue,
            };
            if width != expected_width {
                return Err(format!("expected {name} to be {expected_width} wide, got {width}"));
            }
            if let Some((earlier, _)) = slot.replace((name, column)) {
                return Err(format!("Properties has both {earlier} and {name}; rename one"));
            }
        }

        let species = match (symbol, atomic_number) {
            (Some((_, column)), _) => Species::Symbol(column),
            (None, Some((_, column))) => Species::AtomicNumber(column),
            (None, None) => return Err("Properties has neither species nor Z".into()),
        };
        let (_, position) = position.ok_or("Properties has no pos")?;
        Ok(Self {
            species,
            position,
            force: force.map(|(_, column)| column),
            width: next_column,
            is_declared: true,
        })
    }

    /// The words of an atom line. A `#` starts a remark only after the declared columns.
    pub fn words<'a>(&self, line: &'a str) -> Vec<&'a str> {
        let words = line.split_whitespace().enumerate();
        let words =
            words.take_while(|(column, word)| *column < self.width || !word.starts_with('#'));
        words.map(|(_, word)| word).collect()
    }

    /// Columns after the declared ones are ignored.
    pub fn parse_atom(&self, words: &[&str]) -> Result<Atom, String> {
        if words.len() < self.width {
            return Err(format!(
                "expected an atom with {} columns, got {}",
                self.width,
                words.len()
            ));
        }
        let vector = |column: usize, what| -> Result<[f64; 3], String> {
            let component = |axis: usize| lines::number(words[column + axis], what);
            Ok([component(0)?, component(1)?, component(2)?])
        };
        Ok(Atom {
            symbol: self.species.symbol(words)?.into(),
            position: vector(self.position, "a coordinate")?,
            force: self.force.map(|column| vector(column, "a force")).transpose()?,
        })
    }
}

impl Species {
    fn symbol<'a>(&self, words: &[&'a str]) -> Result<&'a str, String> {
        match *self {
            Self::Symbol(column) => {
                let label = words[column].trim_matches('"');
                Ok(element::from_symbol(label).unwrap_or(label))
            }
            Self::AtomicNumber(column) => {
                let word = words[column];
                let symbol = word.parse().ok().and_then(element::from_atomic_number);
                symbol
                    .ok_or_else(|| format!("expected an atomic number, got {}", lines::quote(word)))
            }
        }
    }
}
