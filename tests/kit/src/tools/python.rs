//! Python, with packages from PyPI.

use super::{Package, Tool, announce, cache_dir, fill_once};
use crate::process::run;
use std::io;

const IS_USABLE: &str = "import pip, sys; sys.exit(sys.version_info < (3, 10))";

/// Python 3.10 or later, able to import `requirement`, such as `redis==8.2.1`. This blocks.
pub fn python_with(requirement: &str) -> io::Result<Tool> {
    let mut python = Tool::at("python3");
    if run(python.command().args(["-c", IS_USABLE])).is_err() {
        python = Package {
            title: "Python (3.10 or later) with pip",
            program: "python3",
            conda: "pip",
            debian: None,
        }
        .provide()?;
    }
    let packages = cache_dir().join("python").join(requirement);
    fill_once(&packages, || {
        announce(format_args!(
            "installing {requirement} in {} with pip",
            packages.display()
        ));
        run(python
            .command()
            .args(["-m", "pip", "install", "--quiet", "--target"])
            .arg(&packages)
            .arg(requirement))
        .map(drop)
    })?;
    python.env.push(("PYTHONPATH", packages.into()));
    Ok(python)
}
