{{/* The release's name, which has the chart's in it. It leaves room for "-followers". */}}
{{- define "cart-replica.name" -}}
{{- ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains .Chart.Name .Release.Name) | trunc 53 | trimSuffix "-" -}}
{{- end }}

{{/* The tiers that run, as a list in JSON. */}}
{{- define "cart-replica.tiers" -}}
{{- ternary (list "pods" "followers") (list "pods") .Values.followers.enabled | toJson -}}
{{- end }}

{{- define "cart-replica.release.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* The helpers below take a list of the root and a tier. */}}

{{- define "cart-replica.tier.selector" -}}
{{ include "cart-replica.release.selector" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* The user's settings, laid over those that the chart provides. */}}
{{- define "cart-replica.tier.settings" -}}
{{- $root := first . }}
{{- $tier := last . }}
{{- $secrets := "/etc/cart-replica/secrets" }}
{{- $tls := "/etc/cart-replica/tls" }}
{{- $own := (index $root.Values $tier).settings | fromToml }}
{{- with $own.Error }}{{ fail (printf "%s.settings is not TOML: %s" $tier .) }}{{ end }}

{{- $http := dict "listen" "0.0.0.0:8080" }}
{{- $auth := dict "read_file" (print $secrets "/read-tokens") }}
{{- $provided := dict "http" $http "auth" $auth "log" (dict "format" "json") }}
{{- if $root.Values.tlsSecretName }}
  {{- $_ := set $http "tls_cert" (print $tls "/tls.crt") }}
  {{- $_ := set $http "tls_key" (print $tls "/tls.key") }}
{{- end }}

{{- if eq $tier "pods" }}
  {{- if not $own.postgres }}{{ fail "pods.settings must have [postgres] with a url" }}{{ end }}
  {{- $_ := set $auth "write_file" (print $secrets "/write-tokens") }}
  {{- $_ := set $provided "postgres" (dict "password_file" (print $secrets "/postgres-password")) }}
{{- else }}
  {{- $scheme := ternary "http" "https" (empty $root.Values.tlsSecretName) }}
  {{- $url := printf "%s://%s-pods.%s.svc" $scheme (include "cart-replica.name" $root) $root.Release.Namespace }}
  {{- $upstream := dict "url" $url "token_file" (print $secrets "/upstream-token") }}
  {{- if $root.Values.tlsSecretName }}{{ $_ := set $upstream "ca" (print $tls "/ca.crt") }}{{ end }}
  {{- $_ := set $provided "upstream" $upstream }}
{{- end }}
{{- mergeOverwrite $provided $own | toToml }}
{{- end }}
