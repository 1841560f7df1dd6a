//! The examples' PDB and extended XYZ readers, on files as people save them.

use examples_common::structure::{self, ReadError, Structure};

const XYZ: &str = r#"2
Lattice="4 0 0 1 5 0 0 2 6" Properties=species:S:1:pos:R:3:forces:R:3 energy=-1.5 pbc="T T T"
Si 0.0 0.5 1.0 0.1 0.2 0.3
O -2.0 2.5 3.0 -0.1 -0.2 -0.3
"#;
const CELL: &str = "CRYST1   30.000   40.000   50.000  90.00  90.00  90.00 P 1           1\n";
const OTHER_CELL: &str = "CRYST1   10.000   10.000   10.000  90.00  90.00  90.00\n";
const ATOMS: &str = "\
ATOM      1  O   HOH A   1       4.125  13.679  13.761  1.00  0.00           O
HETATM    2 ZN   ZN2 A   2    -104.025-114.428-214.348
";

fn read(name: &str, contents: impl AsRef<[u8]>) -> Result<Vec<Structure>, ReadError> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, contents).unwrap();
    structure::read(&path)
}

#[track_caller]
fn read_one(name: &str, contents: impl AsRef<[u8]>) -> Structure {
    let [structure] = read(name, contents).unwrap().try_into().unwrap();
    structure
}

#[track_caller]
fn assert_refused(name: &str, contents: &str, line: usize, reason: &str) {
    let message = read(name, contents).unwrap_err().to_string();
    assert!(message.contains(&format!("{name}:{line}: ")) && message.contains(reason), "{message}");
}

#[track_caller]
fn edit(text: &str, from: &str, to: &str) -> String {
    assert!(text.contains(from), "the sample has no {from:?}");
    text.replace(from, to)
}

fn pdb() -> String {
    format!("REMARK\n{CELL}{ATOMS}END\n")
}

#[test]
fn xyz_gives_every_field() {
    let expected = Structure {
        symbols: vec!["Si".into(), "O".into()],
        positions: vec![[0.0, 0.5, 1.0], [-2.0, 2.5, 3.0]],
        cell: Some([[4.0, 0.0, 0.0], [1.0, 5.0, 0.0], [0.0, 2.0, 6.0]]),
        pbc: [true; 3],
        energy: Some(-1.5),
        forces: Some(vec![[0.1, 0.2, 0.3], [-0.1, -0.2, -0.3]]),
    };
    assert_eq!(read_one("a.xyz", XYZ), expected);
}

#[test]
fn pdb_gives_atoms_and_an_exactly_rectangular_cell() {
    let expected = Structure {
        symbols: vec!["O".into(), "Zn".into()],
        positions: vec![[4.125, 13.679, 13.761], [-104.025, -114.428, -214.348]],
        cell: Some([[30.0, 0.0, 0.0], [0.0, 40.0, 0.0], [0.0, 0.0, 50.0]]),
        pbc: [true; 3],
        ..Structure::default()
    };
    assert_eq!(read_one("a.pdb", pdb()), expected);
}

#[test]
fn encoding_line_endings_and_case_change_nothing() {
    for (name, text) in [("a.XYZ", XYZ.to_owned()), ("a.pdb", format!("{CELL}{ATOMS}"))] {
        let marked = format!("\u{feff}{text}");
        let variants: [Vec<u8>; 10] = [
            text.replace('\n', "\r\n").into(),
            text.replace('\n', "\r").into(),
            text.replace('\n', " \t\n").into(),
            format!("{text}\n \n\n").into(),
            text.trim_end().into(),
            text.to_lowercase().into(),
            text.to_uppercase().into(),
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            marked.into(),
        ];
        for (index, variant) in variants.iter().enumerate() {
            assert_eq!(read_one(name, variant), read_one(name, &text), "{name}, variant {index}");
        }
    }
}

#[test]
fn xyz_spellings_change_nothing() {
    for (from, to) in [
        (" ", "\t"),
        ("=", " = "),
        ("\"", "'"),
        ("forces", "force"),
        (" pbc=\"T T T\"", ""),
        ("\"T T T\"", "[True, true, 1]"),
        ("\"4 0 0 1 5 0 0 2 6\"", "[[4, 0, 0], [1, 5, 0], [0, 2, 6]]"),
        ("\"4 0 0 1 5 0 0 2 6\"", "{4 0 0 1 5 0 0 2 6}"),
        ("-1.5", "-0.15D+01,"),
        ("energy", r#"note="a \"b\" energy=7" free_energy=3 relaxed name= energy"#),
        ("energy", r#""binding energy"=7 'free energy' = 8 {my pbc}=F zero\ energy=9 energy"#),
        ("energy", "\"energy\""),
        ("\"T T T\"", "T"),
        ("0.3\n", "0.3 17\n"),
        (" 0.3\n", " 0.3 # fixed\n"),
    ] {
        assert_eq!(read_one("a.xyz", edit(XYZ, from, to)), read_one("a.xyz", XYZ), "{to:?}");
    }
}

#[test]
fn xyz_columns_follow_properties() {
    let text = "1\nProperties=id:I:1:force:R:3:spin:R:2:Z:I:1:pos:R:3\n9 1 2 3 0 0 79 4 5 6\n";
    let structure = read_one("a.extxyz", text);
    assert_eq!(structure.symbols, ["Au"]);
    assert_eq!(structure.positions, [[4.0, 5.0, 6.0]]);
    assert_eq!(structure.forces.unwrap(), [[1.0, 2.0, 3.0]]);
}

#[test]
fn xyz_without_a_lattice_is_not_periodic() {
    let expected = Structure {
        symbols: vec!["OW".into()],
        positions: vec![[1.0, 2.0, 3.0]],
        ..Structure::default()
    };
    let comments: [&[u8]; _] = [
        b"",
        b"pbc=F",
        b"\"binding energy\"=-0.5",
        b"a unit cell (primitive)",
        b"Bob's low energy lattice, \xc5",
        b"pbc='F F F'",
        b"Lattice='0 0 0 0 0 0 0 0 0'",
    ];
    for comment in comments {
        assert_eq!(read_one("a.xyz", [b"1\n", comment, b"\nOW 1 2 3 0.4\n"].concat()), expected);
    }
}

#[test]
fn xyz_frames_keep_their_own_settings() {
    let slab = edit(XYZ, "T T T", "T T F");
    let frames = read("a.xyz", format!("{XYZ}\n{slab}\u{feff}1\n\nH 0 0 0\n")).unwrap();
    let pbc: Vec<_> = frames.iter().map(|frame| frame.pbc).collect();
    assert_eq!(pbc, [[true; 3], [true, true, false], [false; 3]]);
}

#[test]
fn xyz_dialects_give_their_cell() {
    let cube = [[10.0, 0.0, 0.0], [0.0, 10.0, 0.0], [0.0, 0.0, 10.0]];
    let slab = [cube[0], cube[1], [0.0; 3]];
    let (two, third) = ("VEC1 10 0 0\nVEC2 0 10 0\n", "VEC3 0 0 10\n");
    let ipi = "# CELL(abcABC): 10 10 10 90 90 90";
    for (comment, after, cell, pbc) in [
        ("", &*format!("{two}{third}"), cube, [true; 3]),
        ("a slab", two, slab, [true, true, false]),
        ("pbc='T F F'", two, slab, [true, false, false]),
        ("Lattice='10 0 0 0 10 0 0 0 10' pbc=F", "", cube, [false; 3]),
        (ipi, "", cube, [true; 3]),
        (&format!("{ipi} Step: 3 x_centroid{{angstrom}} cell{{angstrom}}"), "", cube, [true; 3]),
    ] {
        let frames = read("a.xyz", format!("1\n{comment}\nH 0 0 0\n{after}").repeat(2)).unwrap();
        let got: Vec<_> = frames.iter().map(|frame| (frame.cell, frame.pbc)).collect();
        assert_eq!(got, [(Some(cell), pbc); 2], "{comment} {after}");
    }
}

#[test]
fn xyz_extra_columns_may_hold_anything() {
    for text in [
        "2\nProperties=species:S:1:tag:S:1:pos:R:3\nH #a 0.5 0 0\nH b 9.5 0 0 # remark\n",
        "2\n\nH 0.5 0 0 fixed 1\nH 9.5 0 0\n",
    ] {
        assert_eq!(read_one("a.xyz", text).positions, [[0.5, 0.0, 0.0], [9.5, 0.0, 0.0]]);
    }
}

#[test]
fn xyz_dialects_that_are_not_read_are_named() {
    let tinker = "1 O 0.5 0 0 36 2\n2 H 9.5 0 0 37 1\n";
    let ipi = |comment| format!("1\n# {comment}\nH 0 0 0\n");
    for (text, line, reason) in [
        (format!("2 water\n{tinker}"), 2, "Tinker"),
        (format!("2\n{tinker}"), 2, "Tinker"),
        (format!("2\n10 10 10 90 90 90\n{tinker}"), 3, "Tinker"),
        (ipi("CELL(H): 10 0 0 0 10 0 0 0 10"), 2, "only as CELL(abcABC)"),
        (ipi("CELL(abcABC): 10 10 10"), 2, "three angles"),
        (ipi("CELL(abcABC): 9 9 9 90 90 90 positions{angstrom} cell{atomic_unit}"), 2, "one unit"),
        ("1\n\nH 0 0 0\nVEC2 0 1 0\n".into(), 4, "expected VEC1"),
        ("2\n\nH 0 0 0\nVEC1 1 0 0\n".into(), 1, "ends after 1"),
        (format!("{XYZ}VEC1 1 0 0\n"), 2, "contradicts the VEC lines"),
    ] {
        assert_refused("a.xyz", &text, line, reason);
    }
}

#[test]
fn broken_xyz_names_the_line() {
    for (from, to, line, reason) in [
        ("2\n", "two\n", 1, "atom count"),
        ("2\n", "1\n", 4, "atom count"),
        ("2\n", "18446744073709551615\n", 1, "ends after 2"),
        (" 2 6", " 2", 2, "9 numbers"),
        ("Lattice", "Box", 2, "no Lattice"),
        ("T T T\"", "T T T", 2, "never closed"),
        ("\"T T T\"", "T T F", 2, "three of T or F"),
        ("energy", "Energy=2 energy", 2, "twice"),
        ("-1.5", "-1,5", 2, "\"-1,5\""),
        ("forces:R:3", "forces:R:3:force:R:3", 2, "both forces and force"),
        ("forces:R:3", "forces:R", 2, "triples"),
        ("pos:R:3", "pos:R:2", 2, "3 wide"),
        ("pos:R:3", "pos:R:x", 2, "column count"),
        ("pos:", "velo:", 2, "no pos"),
        ("species", "name", 2, "neither species nor Z"),
        ("species", "Z", 3, "atomic number"),
        ("0.5", "nan", 3, "finite number"),
        ("2.5", "2,5", 4, "\"2,5\""),
        (" -0.3", "", 4, "7 columns, got 6"),
        ("-2.0", "-2 000.0", 4, "like the atoms above"),
    ] {
        assert_refused("a.xyz", &edit(XYZ, from, to), line, reason);
    }
}

#[test]
fn pdb_spellings_change_nothing() {
    for (from, to) in [
        ("ATOM      1", "ATOM\t  1"),
        ("1       4.125", "1\t 4.125"),
        ("ATOM      1", "ATOM 100000"),
        ("ATOM      1", "ATOM  A0000"),
        ("ATOM      1", "ATOM  *****"),
        ("           O", "      1ABC 123"),
        ("CRYST1", "CRYST1  "),
        ("CRYST1  ", "CRYST1"),
        (CELL, "CRYST1 30 40 50 90 90 90\n"),
        ("   40.000   50.000", "40.00000050.000000"),
        ("REMARK", "MODEL        1"),
        ("END\n", "TER\nCONECT    1    2\n"),
    ] {
        assert_eq!(read_one("a.pdb", edit(&pdb(), from, to)), read_one("a.pdb", pdb()), "{to:?}");
    }
}

#[test]
fn pdb_triclinic_cell_has_the_stated_lengths_and_angles() {
    let text = edit(&pdb(), " 90.00  90.00  90.00", " 70.00  80.00 120.00");
    let [a, b, c] = read_one("a.pdb", text).cell.unwrap();
    let dot = |u: [f64; 3], v: [f64; 3]| u[0] * v[0] + u[1] * v[1] + u[2] * v[2];
    let length = |u| dot(u, u).sqrt();
    let angle = |u, v| (dot(u, v) / length(u) / length(v)).acos().to_degrees();
    let measured = [length(a), length(b), length(c), angle(b, c), angle(a, c), angle(a, b)];
    for (got, expected) in measured.into_iter().zip([30.0, 40.0, 50.0, 70.0, 80.0, 120.0]) {
        assert!((got - expected).abs() < 1e-10, "expected {expected}, got {got}");
    }
    assert_eq!([a[1], a[2], b[2]], [0.0; 3]);
}

#[test]
fn pdb_placeholder_or_missing_cell_is_not_periodic() {
    let placeholder = |length| edit(OTHER_CELL, "10.000", length);
    for header in [String::new(), placeholder(" 1.000"), placeholder(" 0.000")] {
        let structure = read_one("a.pdb", header + ATOMS);
        assert_eq!((structure.cell, structure.pbc), (None, [false; 3]));
    }
}

#[test]
fn pdb_models_use_the_latest_cell() {
    let model = |cell| format!("MODEL        1\n{cell}{ATOMS}ENDMDL\n");
    let plain = model("");
    for (text, box_lengths) in [
        (format!("{CELL}{plain}{plain}END\n"), [30.0, 30.0]),
        (format!("{CELL}{plain}{OTHER_CELL}{plain}"), [30.0, 10.0]),
        (format!("{CELL}{}{plain}", model(OTHER_CELL)), [10.0, 10.0]),
        (format!("{CELL}{ATOMS}END\n{ATOMS}END\n"), [30.0, 30.0]),
        (format!("{plain}{plain}{CELL}END\n"), [30.0, 30.0]),
        (format!("{plain}{CELL}{plain}{OTHER_CELL}"), [30.0, 10.0]),
        (format!("{CELL}MODEL 1\n{ATOMS}{OTHER_CELL}MODEL 2\n{ATOMS}"), [30.0, 10.0]),
        (format!("MODEL 1\n{ATOMS}{CELL}MODEL 2\n{ATOMS}{OTHER_CELL}"), [30.0, 10.0]),
    ] {
        let frames = read("a.pdb", &text).unwrap();
        let got: Vec<_> =
            frames.iter().map(|frame| (frame.positions.len(), frame.cell.unwrap()[0][0])).collect();
        assert_eq!(got, box_lengths.map(|length| (2, length)), "{text}");
    }
}

/// The sample with `SCALE` records after its `CRYST1`, from line 3.
fn pdb_with_scale(rows: [[f64; 3]; 3]) -> String {
    let record = |(n, [x, y, z]): (i32, [f64; 3])| {
        format!("SCALE{n}    {x:10.6}{y:10.6}{z:10.6}        0.00000\n")
    };
    edit(&pdb(), CELL, &format!("{CELL}{}", String::from_iter((1..).zip(rows).map(record))))
}

#[test]
fn pdb_scale_turns_the_cell_and_keeps_its_lengths() {
    let usual = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]];
    let turned = [[0.6, 0.8, 0.0], [0.0, 0.0, 1.0], [0.8, -0.6, 0.0]];
    let mirrored = [usual[1], usual[0], usual[2]];
    let times = |axes: [[f64; 3]; 3], factors: [f64; 3]| {
        [0, 1, 2].map(|row| axes[row].map(|x| x * factors[row]))
    };
    let lengths = [30.0, 40.0, 50.0];
    for axes in [usual, turned, mirrored] {
        let cell = read_one("a.pdb", pdb_with_scale(times(axes, lengths.map(f64::recip)))).cell;
        let (got, expected) = (cell.unwrap(), times(axes, lengths));
        let mut pairs = got.as_flattened().iter().zip(expected.as_flattened());
        assert!(pairs.all(|(got, expected)| (got - expected).abs() < 1e-3), "{got:?}");
        assert!((got[0].iter().map(|x| x * x).sum::<f64>() - 900.0).abs() < 1e-9);
    }
    for placeholder in [usual, [[0.0; 3]; 3]] {
        assert_eq!(read_one("a.pdb", pdb_with_scale(placeholder)), read_one("a.pdb", pdb()));
    }
    for wrong in [turned, [usual[1]; 3]] {
        assert_refused("a.pdb", &pdb_with_scale(wrong), 3, "another cell than CRYST1");
    }
    let without = |name| edit(&pdb_with_scale(usual), name, "REMARK");
    assert_refused("a.pdb", &without("SCALE2"), 5, "expected SCALE2");
    assert_refused("a.pdb", &without("SCALE3"), 4, "and SCALE3");
}

#[test]
fn pdb_holds_more_than_99_999_atoms() {
    let atom = |index: u32| {
        let x = f64::from(index) / 8.0 % 1000.0;
        format!("ATOM{index:7}  O   HOH A   1    {x:8.3}   0.000   0.000\n")
    };
    let positions = read_one("a.pdb", (1..=100_001).map(atom).collect::<String>()).positions;
    assert_eq!(positions.len(), 100_001);
    assert_eq!(positions[100_000], [500.125, 0.0, 0.0]);
}

#[test]
fn pdb_keeps_the_first_alternate_location_of_each_residue() {
    let text = "\
ATOM      1  CB ASER A   1       1.000   0.000   0.000
ATOM      2  CB BSER A   1       2.000   0.000   0.000
ATOM      3  OG ASER A   1       3.000   0.000   0.000
ATOM      4  O  BHOH A   2       4.000   0.000   0.000
ATOM      5  OG BSER A   1       5.000   0.000   0.000
";
    let x: Vec<_> = read_one("a.pdb", text).positions.iter().map(|position| position[0]).collect();
    assert_eq!(x, [1.0, 3.0, 4.0]);
}

#[test]
fn pdb_elements_come_from_their_column_or_else_the_name() {
    for (record, name, residue, element, expected) in [
        ("ATOM", "CA", "LIG", "CA", "Ca"),
        ("ATOM", " CA", "ALA", "", "C"),
        ("ATOM", "CA", "ALA", "", "C"),
        ("ATOM", "1HB", "ALA", "", "H"),
        ("ATOM", " CA", "CA", "", "Ca"),
        ("ATOM", "Na+", "Na+", "", "Na"),
        ("ATOM", "SOD", "SOD", "", "Na"),
        ("ATOM", " CL1", "LIG", "", "Cl"),
        ("ATOM", " MW", "SOL", "", "X"),
        ("ATOM", " DB2", "SER", "D", "H"),
        ("ATOM", " DB2", "SER", "", "H"),
        ("ATOM", "DG11", "VAL", "", "H"),
        ("ATOM", " DCA", "ALA", "", "X"),
        ("HETATM", " D1", "DOD", "", "H"),
        ("HETATM", "DY", "DY", "", "Dy"),
        ("HETATM", "SE", "MSE", "", "Se"),
        ("HETATM", " NA", "HEM", "", "N"),
        ("HETATM", "HG11", "LIG", "", "H"),
    ] {
        let line = format!(
            "{record:6}    1 {name:4} {residue:4}A   1       0.000   0.000   0.000{element:>24}"
        );
        assert_eq!(read_one("a.pdb", &line).symbols, [expected], "{line}");
    }
}

#[test]
fn broken_pdb_names_the_line() {
    for (from, to, line, reason) in [
        ("  13.679", "  13,679", 3, "columns 39-46"),
        ("ATOM      1", "ATOM  100000", 3, "columns 39-46"),
        ("      1  O   HOH A   1       ", "\t1\tO\tHOH\t1\t", 3, "columns 31-38"),
        ("214.348", "214.3", 4, "ends at column 52"),
        (" 40.000", "-40.000", 2, "no cell has"),
        (" 90.00", "120.00", 2, "no cell has"),
        ("REMARK\n", OTHER_CELL, 2, "contradicts the one on line 1"),
        ("END\n", &format!("MODEL        2\n{}", ATOMS.lines().next().unwrap()), 5, "1 of 2 atoms"),
        ("END\n", "END\nMODEL        2\n", 6, "cut short"),
        ("END\n", &format!("END\n{CELL}"), 6, "no atoms follow"),
    ] {
        assert_refused("a.pdb", &edit(&pdb(), from, to), line, reason);
    }
}

#[test]
fn unusable_files_are_named() {
    let folder = tempfile::tempdir().unwrap();
    for (result, expected) in [
        (read("a.xyz", ""), "a.xyz: the file holds no atoms"),
        (read("a.pdb", XYZ), "a.pdb: the file holds no atoms"),
        (read("a.cif", XYZ), "a.cif: expected a .pdb"),
        (structure::read(&folder.path().join("absent.pdb")), "absent.pdb: No such file"),
    ] {
        let message = result.unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn damaged_files_give_consistent_structures_or_an_error() {
    const INSERTS: [&str; 12] = ["", "", "\n", "\t", " ", "\"", "\\", "=", ":", "[", "9", "Å"];
    let mut random = fastrand::Rng::with_seed(1);
    for (name, sample) in [
        ("a.xyz", XYZ.to_owned()),
        ("a.xyz", "1\nCELL(abcABC): 1 1 1 90 90 90 'a b'=1\nH 0 0 0\nVEC1 1 0 0\n".into()),
        ("a.pdb", pdb_with_scale([[0.0, 1.0 / 30.0, 0.0], [0.025, 0.0, 0.0], [0.0, 0.0, 0.02]])),
    ] {
        for _ in 0..2000 {
            let mut bytes = sample.clone().into_bytes();
            for _ in 0..random.usize(1..4) {
                let at = random.usize(..bytes.len());
                bytes.splice(at..=at, random.choice(INSERTS).unwrap().bytes());
            }
            match read(name, &bytes) {
                Err(error) => assert!(error.to_string().contains(name), "{error}"),
                Ok(frames) => {
                    for Structure { symbols, positions, forces, .. } in frames {
                        assert_eq!(symbols.len(), positions.len());
                        assert!(forces.is_none_or(|forces| forces.len() == positions.len()));
                        assert!(positions.as_flattened().iter().all(|x| x.is_finite()));
                    }
                }
            }
        }
    }
}
