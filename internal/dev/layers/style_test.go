package layers_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// eachPackage calls check with the parsed files of each package, apart from its tests.
func eachPackage(t *testing.T, check func(dir string, files map[string]*ast.File, positions *token.FileSet)) {
	for _, dir := range goList(t, "-f", "{{.Dir}}", "./...") {
		paths, _ := filepath.Glob(filepath.Join(dir, "*.go"))
		files, positions := map[string]*ast.File{}, token.NewFileSet()
		for _, path := range slices.DeleteFunc(paths, func(p string) bool { return strings.HasSuffix(p, "_test.go") }) {
			file, err := parser.ParseFile(positions, path, nil, parser.ParseComments)
			if err != nil {
				t.Fatal(err)
			}
			files[filepath.Base(path)] = file
		}
		check(dir, files, positions)
	}
}

func TestPackagesAreSmallAndSayWhatTheyOwn(t *testing.T) {
	t.Parallel()
	eachPackage(t, func(dir string, files map[string]*ast.File, positions *token.FileSet) {
		lines := 0
		for file := range positions.Iterate {
			lines += file.LineCount()
		}
		if lines > 4000 {
			t.Errorf("%s has %d lines; split it", dir, lines)
		}
		isExample := filepath.Base(filepath.Dir(dir)) == "examples"
		if doc := files["doc.go"]; lines > 0 && !isExample && (doc == nil || doc.Doc == nil) {
			t.Errorf("%s has no doc.go with a package comment", dir)
		}
	})
}

func TestConditionsOnlyTest(t *testing.T) {
	t.Parallel()
	eachPackage(t, func(_ string, files map[string]*ast.File, positions *token.FileSet) {
		for _, file := range files {
			for node := range ast.Preorder(file) {
				var before ast.Stmt
				switch s := node.(type) {
				case *ast.IfStmt:
					before = s.Init
				case *ast.SwitchStmt:
					before = s.Init
				}
				if before != nil && !declaresOrSetsErr(before) {
					t.Errorf("%s: give this statement a line of its own", positions.Position(before.Pos()))
				}
			}
		}
	})
}

func declaresOrSetsErr(s ast.Stmt) bool {
	assign, ok := s.(*ast.AssignStmt)
	return ok && (assign.Tok == token.DEFINE || types.ExprString(assign.Lhs[len(assign.Lhs)-1]) == "err")
}
