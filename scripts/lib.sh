# shellcheck shell=bash
# Shared by the scripts beside it: finding, installing and fetching what they need.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
PATH=$PATH:/usr/sbin:${CARGO_HOME:-$HOME/.cargo}/bin

has() { command -v "$1" >/dev/null; }

has_postgres() {
  has initdb || compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || compgen -G '/usr/pgsql-*/bin/initdb' >/dev/null
}

has_java() {
  local version
  version=$(javac -version 2>&1) && [[ $version =~ javac\ ([0-9]+) ]] && ((BASH_REMATCH[1] >= 17))
}

# Whether the machine has what the named Debian package provides, however it got there.
provided() {
  case $1 in
    build-essential) has cc && has c++ && has make ;;
    libssl-dev) pkg-config --exists openssl 2>/dev/null ;;
    zlib1g-dev) pkg-config --exists zlib 2>/dev/null ;;
    postgresql) has_postgres ;;
    openjdk-*) has_java ;;
    maven) has mvn ;;
    chromium) has chromium || has chromium-browser ;;
    chromium-driver) has chromedriver ;;
    python3-venv) python3 -c 'import ensurepip' 2>/dev/null ;;
    *) has "$1" ;;
  esac
}

# Installs those of the named Debian packages that are missing. `jdk` is Java 17 or later.
need() {
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $package == jdk ]] && package=openjdk-17-jdk-headless
    provided "$package" || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ! has apt-get || { ((EUID != 0)) && ! has sudo; }; then
    echo "Install these packages, as Debian names them, and run this again: ${missing[*]}" >&2
    exit 1
  fi
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing with apt: ${missing[*]}" >&2
  "${as_root[@]}" apt-get update -qq >&2
  apt-cache show openjdk-17-jdk-headless >/dev/null 2>&1 ||
    missing=("${missing[@]/openjdk-17-jdk-headless/default-jdk-headless}")
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

need_compilers() { need build-essential pkg-config libssl-dev zlib1g-dev; }

# Debian has no Helm. Where there is micromamba, this puts conda-forge's in target/helm.
need_helm() {
  local folder=$root/target/helm
  PATH=$PATH:$folder/bin
  has helm && return
  if ! has micromamba; then
    echo "Install Helm 3.17 or later, and run this again" >&2
    exit 1
  fi
  echo "Installing Helm into target/helm" >&2
  micromamba create --quiet --yes --prefix "$folder" --channel conda-forge kubernetes-helm >&2
}

# Prints the folder that holds the jars of scripts/jars/NAME/pom.xml, fetching them if need be.
jars() {
  local pom=$root/scripts/jars/$1/pom.xml folder=$root/target/jars/$1
  if ! cmp -s "$pom" "$folder/pom.xml"; then
    need jdk maven
    echo "Fetching the $1 jars with Maven" >&2
    rm -rf "$folder"
    mvn -q -B -f "$pom" dependency:copy-dependencies -DincludeScope=runtime -DoutputDirectory="$folder" >&2 || exit 1
    cp "$pom" "$folder/pom.xml"
  fi
  echo "$folder"
}

# Prints the path of the schema registry's jar, fetching and unpacking it if need be.
registry_jar() {
  local folder
  folder=$(jars registry)
  if [[ ! -f $folder/unpacked ]]; then
    tar -xzf "$folder"/*.tar.gz -C "$folder" && touch "$folder/unpacked"
  fi
  echo "$folder"/*-runner.jar
}

# Installs scripts/requirements.txt into target/venv.
python_tools() {
  local venv=$root/target/venv
  cmp -s "$root/scripts/requirements.txt" "$venv/requirements.txt" && return
  need python3-venv
  echo "Installing Python tools into target/venv" >&2
  python3 -m venv --clear "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check -r "$root/scripts/requirements.txt" >&2
  cp "$root/scripts/requirements.txt" "$venv"
}

prepare_tests() {
  need_compilers
  need postgresql pgbouncer openssl faketime jdk maven prometheus chromium chromium-driver
  jars kafka >/dev/null
  registry_jar >/dev/null
  python_tools
  # These brokers are short-lived and lightly used, so the optimising compiler would only cost time.
  export KAFKA_OPTS=${KAFKA_OPTS:--XX:TieredStopAtLevel=1}
}

# Builds release 0.1.0 from the repository's history, into target/released/bin.
build_released() {
  local commit=7ce2723 folder=$root/target/released
  [[ ! -x $folder/bin/cart-replica ]] || return 0
  echo "Building release 0.1.0 into target/released" >&2
  mkdir -p "$folder/source"
  git -C "$root" archive "$commit" | tar -x -C "$folder/source"
  cargo install --locked --path "$folder/source" --root "$folder" >&2
  rm -rf "$folder/source"
}
