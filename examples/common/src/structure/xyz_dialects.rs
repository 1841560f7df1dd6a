//! What other programs put into files named `.xyz`.

use super::error::LineError;
use super::lattice::{self, Cell};
use super::lines::{self, Line};

/// Whether a line is one of the `VEC1` to `VEC3` that follow the atoms in the files of ADF and ASE.
pub fn is_vector(line: &Line) -> bool {
    let label = line.text.split_whitespace().next().unwrap_or_default();
    ["VEC1", "VEC2", "VEC3"].iter().any(|name| name.eq_ignore_ascii_case(label))
}

/// The lattice vector of the line for `axis`, counted from 0.
pub fn vector(line: &str, axis: usize) -> Result<[f64; 3], String> {
    let name = format!("VEC{}", axis + 1);
    match line.split_whitespace().collect::<Vec<_>>()[..] {
        [label, x, y, z, ..] if label.eq_ignore_ascii_case(&name) => {
            Ok([lines::number(x, &name)?, lines::number(y, &name)?, lines::number(z, &name)?])
        }
        _ => Err(format!("expected {name} and three numbers, got {}", lines::quote(line))),
    }
}

/// The cell in a comment such as i-PI's `# CELL(abcABC): 10 10 10 90 90 90 cell{angstrom}`.
pub fn ipi_cell(comment: &str) -> Result<Option<Cell>, String> {
    let comment = comment.to_ascii_lowercase().replace(['(', '['], "{").replace([')', ']'], "}");
    let form = |(at, _)| comment[at..].strip_prefix("cell{")?.split_once('}');
    let mut forms = comment.match_indices("cell{").filter_map(form);
    let Some((form, rest)) = forms.find(|(form, _)| matches!(*form, "abcabc" | "h" | "genh"))
    else {
        return Ok(None);
    };
    if form != "abcabc" {
        return Err("i-PI's cell is read only as CELL(abcABC); write that or a Lattice".into());
    }
    let words: Vec<_> = rest.trim_start_matches(':').split_whitespace().collect();
    let numbers = words.iter().take(6).map(|word| lines::number(word, "CELL(abcABC)"));
    let [a, b, c, alpha, beta, gamma] = numbers.collect::<Result<Vec<_>, _>>()?[..] else {
        return Err("expected three lengths and three angles after CELL(abcABC)".into());
    };
    let unit = |of_cell: bool| {
        let mut units = words.iter().filter_map(|word| word.strip_suffix('}')?.split_once('{'));
        units.find(|(name, _)| (*name == "cell") == of_cell).map_or("atomic_unit", |(_, unit)| unit)
    };
    let (cell, positions) = (unit(true), unit(false));
    if cell != positions {
        return Err(format!("the cell is in {cell} and the atoms in {positions}; use one unit"));
    }
    lattice::from_parameters([a, b, c], [alpha, beta, gamma]).map(Some)
}

/// Explains a failure, if the first atom is numbered as in Tinker's format of the same name.
pub fn tinker_error(text: &str) -> Option<LineError> {
    let is_number = |word: &&str| lines::number(word, "").is_ok();
    // The first atom follows the count, or else a box.
    let mut candidates = lines::numbered(text).skip(1).take(2);
    let line =
        candidates.find(|line| match line.text.split_whitespace().collect::<Vec<_>>()[..] {
            ["1", name, x, y, z, ..] => !is_number(&name) && [x, y, z].iter().all(is_number),
            _ => false,
        })?;
    let declares_columns = text.lines().nth(1)?.to_ascii_lowercase().contains("properties");
    let message = "this looks like Tinker's numbered XYZ, which is not read; convert it to PDB or \
                   extended XYZ";
    (!declares_columns).then(|| line.error(message))
}
