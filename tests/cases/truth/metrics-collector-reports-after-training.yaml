# Expect: Succeeded
# Check: a sidecar with the timing of Katib's collector gets to report. It looks once a second for the
#   trainer's end, sleeps one more period, and needs REPORT seconds.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: collector}
spec:
  pytorchReplicaSpecs:
    Master:
      template:
        spec:
          shareProcessNamespace: true
          volumes: [{name: m, emptyDir: {}}]
          containers:
            - name: pytorch
              image: alpine:3.10
              command: [sh, -c, "sleep 2.3; echo accuracy=0.9; touch /m/done"]
              volumeMounts: [{name: m, mountPath: /m}]
            - name: collector
              image: alpine:3.10
              env: [{name: REPORT, value: "5"}]
              command: [sh, -c, "until [ -e /m/done ]; do sleep 1; done; echo trainer ended; sleep 1; sleep $REPORT; echo METRICS REPORTED"]
              volumeMounts: [{name: m, mountPath: /m}]
