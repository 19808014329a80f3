//! Any text, heap and number of cores give a working manager or an error.

#![no_main]

use memledger::{Config, Manager, Mode};

libfuzzer_sys::fuzz_target!(|input: (u64, i32, &str)| {
    let (heap, cores, text) = input;
    match Config::from_conf(text, heap >> (heap % 64), cores) {
        Err(error) => assert!(!error.to_string().contains(['\n', '\0'])),
        Ok(config) => {
            assert!(config.to_string().contains("policy"));
            let manager = Manager::new(config);
            for mode in Mode::ALL {
                let granted = manager.acquire_execution(mode, 1, u64::MAX, None).unwrap();
                assert_eq!(manager.snapshot().unwrap().mode(mode).pools.execution.used, granted);
            }
        }
    }
});
