# Lets the record choose what is repeated, searched, matched, parsed and nested.
def tried(f): [f?] | length;
. as $event
| .n as $n
| .s as $s
| .a as $a
| .tried = [
    tried($s * $n, $s / $s, $n * $n, $n % $n, -$n, $a - $a, $event * $event, $a[$n], $a[$n:], $s[:$n]),
    tried($s | split($s), explode, tonumber, fromjson, @base64d, @urid, ascii_downcase, ltrimstr($s), indices($s)),
    tried($s | gsub("(?<x>.)"; "\(.x)\($s)"), [scan("a*")], fromdate, strptime($s)),
    tried($n | floor, abs, length, todate, gmtime, strftime($s), pow(.; .)),
    tried($a | implode, mktime, sort, unique, flatten($n), transpose, from_entries, join($s), contains($a), add),
    tried(getpath($a), setpath($a; $n), delpaths([$a]), pick(getpath($a)), [paths], has($a)),
    tried(reduce $a[] as $_ ($s; [., .])),
    tried(reduce $a[] as $_ ($n; . * .))
  ]
