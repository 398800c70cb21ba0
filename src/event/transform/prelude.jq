# One call of these can take far more time or memory than its input's size, so each is preceded by a check.
# The library's own is the one with `_` before its name.
def explode: _before_parting | _explode;
def split($separator): _before_parting | _split($separator);
def contains($part): _before_searching($part) | _contains($part);
def has($key): if $key >= [] then _before_searching($key) end | _has($key);
def indices($part): _before_parting | _before_searching($part) | _indices($part);
def strftime($format): ($format | _before_parting) as $_ | _strftime($format);
def matches($pattern; $flags): _before_matching | _matches($pattern; $flags);
def split_matches($pattern; $flags): _before_matching | _split_matches($pattern; $flags);
def split_($pattern; $flags): _before_matching | _split_($pattern; $flags);

# jq has these, and jaq does not.
def IN(values): . as $input | any(values == $input; .);
def IN(inputs; values): any(inputs == values; .);
def INDEX(rows; key): reduce rows as $row ({}; .[$row | key | tostring] = $row);
def INDEX(key): INDEX(.[]; key);
