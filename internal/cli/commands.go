package cli

import "github.com/spf13/cobra"

// group is a heading of the help, with its commands in the order shown.
type group struct {
	title    string
	commands []*cobra.Command
}

// groups lists every command. Each has a line to itself, so that two changes
// to the list merge.
func (a *app) groups() []group {
	return []group{
		{"Start", []*cobra.Command{
			a.initCommand(),
			a.newCommand(),
			a.adoptCommand(),
			a.warmCommand(),
			a.runCommand(),
		}},
		{"Look", []*cobra.Command{
			a.lsCommand(),
			a.showCommand(),
			a.pathCommand(),
			a.cdCommand(),
			a.diffCommand(),
			a.logCommand(),
			a.eventsCommand(),
			a.uiCommand(),
		}},
		{"Work", []*cobra.Command{
			a.execCommand(),
			a.shellCommand(),
			a.sshCommand(),
			a.openCommand(),
			a.psCommand(),
			a.logsCommand(),
			a.attachCommand(),
			a.sendCommand(),
			a.waitCommand(),
			a.killCommand(),
			a.callCommand(),
			a.fileCommand(),
			a.urlCommand(),
			a.previewsCommand(),
			a.portCommand(),
		}},
		{"Check", []*cobra.Command{
			a.readyCommand(),
			a.validateCommand(),
			a.verifyCommand(),
			a.doctorCommand(),
		}},
		{"Undo", []*cobra.Command{
			a.checkpointCommand(),
			a.undoCommand(),
			a.restoreCommand(),
			a.forkCommand(),
			a.raceCommand(),
		}},
		{"Finish", []*cobra.Command{
			a.syncCommand(),
			a.mergeCommand(),
			a.unmergeCommand(),
			a.commitCommand(),
			a.pushCommand(),
			a.prCommand(),
			a.exportCommand(),
			a.artifactCommand(),
			a.stopCommand(),
			a.ttlCommand(),
			a.rmCommand(),
			a.reviveCommand(),
			a.forgetCommand(),
			a.gcCommand(),
			a.duCommand(),
		}},
		{"Permit", []*cobra.Command{
			a.trustCommand(),
			a.allowCommand(),
			a.approvalsCommand(),
			a.approveCommand(),
			a.denyCommand(),
			a.profileCommand(),
		}},
		{"Connect", []*cobra.Command{
			a.mcpCommand(),
			a.installCommand(),
			a.hookCommand(),
			a.sshConfigCommand(),
			a.sshProxyCommand(),
			a.serveCommand(),
			a.tokenCommand(),
			a.repoCommand(),
			a.quotaCommand(),
			a.daemonCommand(),
			a.completionCommand(),
			a.shellInitCommand(),
			a.versionCommand(),
		}},
	}
}
