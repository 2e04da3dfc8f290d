# shellcheck shell=bash
# Sourced by the scripts of this client, which keep all that they build in one ignored directory.

client=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
export CARGO_TARGET_DIR=$client/target

# environment NAME: makes the virtual environment target/NAME, with requirements/NAME.txt in it.
environment() {
    local directory=$client/target/$1 requirements=$client/requirements/$1.txt
    if ! cmp -s "$requirements" "$directory/requirements.txt"; then
        python3 -m venv --clear "$directory"
        "$directory/bin/pip" install --quiet --requirement "$requirements"
        cp "$requirements" "$directory/requirements.txt"
    fi
}

# Builds the client's wheel in target/wheels, and installs it in target/newest.
install_client() {
    environment newest
    rm -rf "$client/target/wheels"
    (cd "$client" && target/newest/bin/maturin build --quiet --release --out target/wheels)
    "$client/target/newest/bin/pip" install --quiet --no-deps --force-reinstall "$client"/target/wheels/*.whl
}
