package serve

import (
	"strings"
	"testing"
)

func TestServiceSIDIsThatOfWindows(t *testing.T) {
	const wellKnown = "S-1-5-80-956008885-3418522649-1831038044-1853292631-2271478464"
	if got := serviceSID("TrustedInstaller"); got != wellKnown {
		t.Errorf("got %s", got)
	}
}

func TestHomeIsClosedToAnAdministratorsOwnAccount(t *testing.T) {
	const self = "S-1-5-21-1-2-3-1001"
	for _, isAdministrator := range []bool{true, false} {
		if rights := homeRights(self, isAdministrator); strings.Contains(rights, self) == isAdministrator {
			t.Errorf("with administrator %t, the rights are %s", isAdministrator, rights)
		}
	}
}
