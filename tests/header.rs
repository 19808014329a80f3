//! The committed C header is the one that cbindgen generates.

const GENERATED: &str = include_str!(concat!(env!("OUT_DIR"), "/memledger.h"));

#[test]
fn the_committed_header_is_not_stale() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/include/memledger.h");
    if std::env::var_os("UPDATE_HEADER").is_some() {
        std::fs::write(path, GENERATED).unwrap();
    }
    let committed = std::fs::read_to_string(path).unwrap();
    assert!(committed == GENERATED, "include/memledger.h is stale: run `make header`");
}

#[test]
fn the_function_table_has_every_function() {
    let declared = GENERATED.lines().filter(|line| !line.starts_with([' ', '/', '#', 't']));
    let names = declared.filter_map(|line| line.split_once('(')?.0.rsplit([' ', '*']).next());
    let missing: Vec<_> =
        names.filter(|name| !GENERATED.contains(&format!("(*{name})("))).collect();
    assert_eq!(missing, ["mm_get_api"]);
}
