"Zoë <$($args -join '><')> $(Get-Date -Format zzz)"
Write-Error 'a warning'
switch ($args[0]) {
    'wait' {
        while (-not (Test-Path $env:WEBJOBS_SHUTDOWN_FILE)) { Start-Sleep -Milliseconds 50 }
        Start-Sleep 4
        'drained'
    }
    'fail' { exit 3 }
    'throw' { throw 'out of order' }
    'native' { sh -c 'exit 4' }
}
