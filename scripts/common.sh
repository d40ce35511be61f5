# shellcheck shell=bash
# What the scripts share: the checkout's root, the download cache and privilege.

shopt -s inherit_errexit
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${COMMBPF_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/commbpf}
PATH=$PATH:/usr/sbin:/sbin

fail() {
	echo "${0##*/}: $*" >&2
	exit 1
}

as_root() {
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# cached NAME FUNCTION: has FUNCTION fill $cache/NAME, unless an earlier call finished doing so.
cached() {
	mkdir -p "$cache"
	(
		flock 9
		[ -e "$cache/$1/.complete" ] && exit
		echo "${0##*/}: downloading $1 to $cache" >&2
		rm -rf "${cache:?}/$1"
		"$2" "$cache/$1" >&2
		touch "$cache/$1/.complete"
	) 9>"$cache/$1.lock"
}

install_python_tools() {
	python3 -m venv "$1"
	"$1/bin/pip" install --quiet -r "$root/tests/requirements.txt"
}

# Prints the directory that holds pip, pytest and the Python linters.
python_tools() {
	local name
	name=python-$(sha256sum "$root/tests/requirements.txt" | cut -c1-12)
	cached "$name" install_python_tools
	echo "$cache/$name/bin"
}

# unpack_wheel PACKAGE SHA256 DIRECTORY [UNZIP ARGUMENTS...]
unpack_wheel() {
	local tools
	tools=$(python_tools)
	mkdir -p "$3"
	"$tools/pip" download --quiet --no-deps --no-cache-dir --only-binary :all: --dest "$3" \
		--python-version 3.11 --requirement <(echo "$1 --hash=sha256:$2")
	unzip -q "${@:4:1}" "$3"/*.whl "${@:5}" -d "$3"
	rm "$3"/*.whl
}

# install_conda PACKAGE DIRECTORY
install_conda() {
	command -v micromamba >/dev/null || fail "conda-forge's builds need micromamba"
	micromamba create --quiet --yes --prefix "$2" --override-channels -c conda-forge "$1"
}

# For `cached`, in a script that has set `package`.
download_conda() {
	install_conda "${package:?}" "$1"
}

# debian_apt TYPE DIRECTORY: sets `apt` to options for Debian's own `deb` or `deb-src` packages,
# from the configured mirrors. The lists go in DIRECTORY, so the system's apt is left as it is.
debian_apt() {
	local keyring=/usr/share/keyrings/debian-archive-keyring.gpg
	# shellcheck disable=SC2016 # apt expands these
	local targets=(apt-get indextargets --format '$(REPO_URI) $(RELEASE) main'
		'Origin: Debian' 'Identifier: Packages' 'Component: main')

	command -v apt-get >/dev/null || fail "this needs Debian's packages, and there is no apt-get"
	# Only the system's lists tell Debian's mirrors from others, and a new machine has none.
	[ -n "$("${targets[@]}")" ] || as_root apt-get -qq update
	mkdir -p "$2/lists/partial"
	"${targets[@]}" | sort -u | sed "s|^|$1 [signed-by=$keyring] |" >"$2/sources.list"
	[ -s "$2/sources.list" ] || fail "apt has no Debian mirror"
	apt=(-o "Dir::Etc::SourceList=$2/sources.list" -o Dir::Etc::SourceParts=/dev/null
		-o "Dir::State::Lists=$2/lists" -o "Dir::Cache=$2" -o Acquire::Languages=none
		-o "APT::Sandbox::User=$(id -un)")
	apt-get "${apt[@]}" -qq --error-on=any update
}
