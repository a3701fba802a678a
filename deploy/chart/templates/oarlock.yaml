{{- /* Every object comes from generated/, which holds what `oarlock manifests` prints. */}}
{{- $values := .Values }}
{{- $image := required "name the operator's image: --set image=IMAGE" $values.image }}
{{- $source := .Files.Get "generated/parts.yaml" | fromYaml }}

{{- $names := concat ($values.enableScheme | default $source.usual) $values.addScheme | uniq }}
{{- $args := list }}
{{- $parts := list }}
{{- range $name := $names }}
  {{- $kind := get $source.kinds $name }}
  {{- if not $kind }}
    {{- fail (printf "%s is not a kind: use %s" $name (keys $source.kinds | sortAlpha | join ", ")) }}
  {{- end }}
  {{- $parts = append $parts $kind }}
  {{- if or $values.enableScheme $values.addScheme }}
    {{- $args = append $args (printf "--enable-scheme=%s" $name) }}
  {{- end }}
{{- end }}
{{- with $values.gangSchedulerName }}
  {{- $parts = append $parts (get $source.schedulers (ternary "volcano" "other" (eq (lower .) "volcano"))) }}
  {{- $args = append $args (printf "--gang-scheduler-name=%s" .) }}
{{- end }}

{{- $objects := $source.common }}
{{- range $parts }}
  {{- $objects = concat $objects .objects | uniq }}
{{- end }}
{{- range $crd, $users := ternary $source.crds dict $values.installCRDs }}
  {{- $chosen := list }}
  {{- range $users }}
    {{- if has . $names }}{{ $chosen = append $chosen . }}{{ end }}
  {{- end }}
  {{- if $chosen }}
---
{{ $.Files.Get (printf "generated/%s-%s.yaml" (splitList "." $crd | first) (join "-" $chosen)) }}
  {{- end }}
{{- end }}

{{- range $object := $objects }}
  {{- if eq .kind "ClusterRole" }}
    {{- range $parts }}
      {{- $_ := set $object "rules" (concat $object.rules (get .rules $object.metadata.name | default list) | uniq) }}
    {{- end }}
    {{- if $values.aggregateRoles }}
      {{- $_ := merge .metadata.labels (get $source.aggregation .metadata.name | default dict) }}
    {{- end }}
  {{- else if eq .kind "Deployment" }}
    {{- $pod := .spec.template.spec }}
    {{- $container := first $pod.containers }}
    {{- $_ := set .spec "replicas" (int $values.replicas) }}
    {{- $_ := set $container "args" (concat $container.args $args $values.args) }}
    {{- $_ := mergeOverwrite $container.resources $values.resources }}
    {{- with $values.env }}
      {{- $_ := set $container "env" (concat ($container.env | default list) .) }}
    {{- end }}
    {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
      {{- with get $values $key }}
        {{- $_ := set $pod $key . }}
      {{- end }}
    {{- end }}
  {{- end }}
---
{{ toJson . | replace "RELEASE_IMAGE" $image | replace "RELEASE_NAMESPACE" $.Release.Namespace | fromJson | toYaml }}
{{- end }}
