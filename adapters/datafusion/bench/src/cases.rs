//! What is run, and in how much memory.

use crate::tpch;

#[derive(Clone, Copy, PartialEq)]
pub enum Group {
    Alone,
    Mixes,
    Sorts,
    /// Sorts of long strings, in pools in which some of their partitions would fit.
    Strings,
}

/// Queries that start together in one pool.
pub struct Case {
    pub group: Group,
    /// Such as `Q10+Q3/128`: the queries, and the pool's MiB.
    pub name: String,
    pub queries: Vec<String>,
    pub pool_bytes: usize,
}

const MIXES: [&str; 6] = [
    "Q10+Q3+Q5+Q17",
    "Q1+Q7+Q13+Q20",
    "Q2+Q9+Q12+Q16",
    "Q4+Q8+Q18+Q22",
    "Q6+Q11+Q14+Q21",
    "Q15+Q19+Q10+sort",
];

/// Every case, with its pool at `percent` of the usual size.
pub fn all(percent: usize) -> Vec<Case> {
    let mut cases = Vec::new();
    let mut add = |group, queries: &str, sizes: &[usize]| {
        cases.extend(sizes.iter().map(|&mib| Case::new(group, queries, mib * percent / 100)));
    };
    (1..=22).for_each(|number| add(Group::Alone, &format!("Q{number}"), &[32, 128]));
    MIXES.iter().for_each(|mix| add(Group::Mixes, mix, &[128, 256]));
    add(Group::Sorts, "keys", &[32, 64]);
    add(Group::Sorts, "sort", &[96]);
    add(Group::Sorts, "keys+keys+keys+keys", &[96, 160]);
    add(Group::Strings, "sort", &[128, 192]);
    add(Group::Strings, "text", &[128, 160, 192]);
    cases
}

impl Case {
    fn new(group: Group, queries: &str, mib: usize) -> Case {
        Case {
            group,
            name: format!("{queries}/{mib}"),
            queries: queries.split('+').map(sql).collect(),
            pool_bytes: mib << 20,
        }
    }
}

fn sql(name: &str) -> String {
    let by_price = |columns| format!("SELECT {columns} FROM orders ORDER BY o_totalprice");
    match name {
        "keys" => by_price("o_orderkey, o_totalprice"),
        "sort" => by_price("o_orderkey, o_custkey, o_totalprice, o_comment"),
        "text" => "SELECT o_orderkey, o_comment FROM orders ORDER BY o_comment".to_owned(),
        _ => tpch::query(name[1..].parse().expect("Q and a number")),
    }
}
